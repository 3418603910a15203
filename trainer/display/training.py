"""What a run says as it goes."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from layers.errors import listing
from layers.preference import AUTO
from layers.runtime.network import Network
from trainer.display.console import Console
from trainer.display.summary import number, show_data, show_network, show_scores
from trainer.job import Job
from trainer.scores.metrics import metric_names
from trainer.storage.folders import quoted
from trainer.storage.history import Epoch


def fallbacks(network: Network) -> list[str]:
    """Each reason for which a layer did not get an engine that was asked for. `auto` asks for none."""
    refused = defaultdict(list)
    for name, choice in network.engines.items():
        if name in network.graph and network.graph[name].prefer != AUTO:
            for engine, reason in choice.declined.items():
                refused[engine, reason, choice.engine].append(name)
    return [
        f"{engine} {reason}, so {used} runs {listing(names)}"
        for (engine, reason, used), names in refused.items()
    ]


def show_start(console: Console, job: Job, network: Network, processes: int) -> None:
    show_data(console, job.dataset)
    show_network(console, job.graph, {name: choice.engine for name, choice in network.engines.items()})
    console.notes([*job.notes(), *fallbacks(network)])
    threads = torch.get_num_threads()
    place = (
        f"{threads} CPU thread{'s' * (threads > 1)}" if network.device.type == "cpu" else str(network.device)
    )
    place += f" in each of {processes} processes" if processes > 1 else ""
    optimizer, schedule = job.config.optimizer, job.config.schedule
    console.say(
        f"Training on {place}: {job.epochs} epochs, batches of {job.batch_size}, "
        f"{optimizer.type} at {optimizer.lr:g}, {schedule.type} schedule"
    )


def show_epoch(console: Console, job: Job, epoch: Epoch) -> None:
    monitored = job.config.train.monitor.rpartition(".")[2]
    parts = [
        f"epoch {epoch['epoch']:>{len(str(job.epochs))}}/{job.epochs}",
        f"train loss {number(epoch['train_loss'])}",
    ]
    for name, metrics in epoch["validation"].items():
        shown = dict.fromkeys([*metric_names(job.graph.targets[name])[:2], monitored])
        values = "  ".join(f"{metric} {number(metrics[metric])}" for metric in shown if metric in metrics)
        parts.append(f"{'validation' if len(epoch['validation']) == 1 else name} {values}")
    console.say(" | ".join([*parts, f"{epoch['seconds']:.2f} s"]) + " *" * epoch["improved"])


def show_results(
    console: Console, job: Job, epochs_run: int, results: Mapping[str, Any], folder: Path
) -> None:
    train = job.config.train
    if epochs_run < job.epochs:
        console.say(f"Stopped early: no better {train.monitor} in {train.patience} epochs.")
    if "validation" in results:
        console.say(
            f"\nBest validation {train.monitor} at epoch {results['best_epoch']} of {epochs_run}. Its scores:"
        )
    if scores := {split: results[split] for split in ("validation", "test") if split in results}:
        show_scores(console, "split", scores)
    console.say(
        f"\nTrained for {results['train_seconds']:.1f} s at {results['samples_per_second']:,.0f} samples/s. "
        f"Saved in {quoted(folder)}"
    )
