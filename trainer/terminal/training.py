"""What a training run prints: its plan, a line for each epoch, and its results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from layers.errors import counted, listing
from layers.preference import AUTO
from layers.runtime.network import Network
from layers.user_code.spec import Code
from trainer.evaluation.scoring import Evaluation
from trainer.figures.formatting import format_number
from trainer.job import Job
from trainer.job.ensembles import suits_ensemble
from trainer.scores.metrics import Scores
from trainer.storage.folders import quoted
from trainer.storage.history import Epoch
from trainer.tasks.monitor import Monitor
from trainer.terminal.console import Console
from trainer.terminal.summary import show_advice, show_data, show_network, show_run_scores

TARGETS_IN_A_LINE = 2

SMALL_TABLE = 20_000


def describe_fallbacks(network: Network) -> list[str]:
    """Explain which layers could not use the requested engine, why not, and which engine they use instead.

    Layers whose engine is `auto` are skipped.
    """
    refused = defaultdict(list)
    for name, choice in network.engines.items():
        if name in network.graph and network.graph[name].prefer != AUTO:
            for engine, reason in choice.declined.items():
                refused[engine, reason, choice.engine].append(name)
    return [
        f"{engine} {reason}, so {used} runs {listing(names)}"
        for (engine, reason, used), names in refused.items()
    ]


def name_engines(network: Network, *, has_native_steps: bool) -> dict[str, str]:
    """Give the engine that trains each layer. With `has_native_steps`, the native one runs every layer."""
    return {name: "native" if has_native_steps else choice.engine for name, choice in network.engines.items()}


def show_start(
    console: Console,
    job: Job,
    network: Network,
    engines: Mapping[str, str],
    notes: Sequence[str],
    processes: int,
    threads: int,
) -> None:
    show_data(console, job.dataset)
    show_network(console, job.graph, engines)
    console.show_notes([*job.notes(), *describe_fallbacks(network), *notes])
    place = counted(threads, "CPU thread") if network.device.type == "cpu" else str(network.device)
    place += f" in each of {processes} processes" if processes > 1 else ""
    place += ", in bfloat16" if job.config.train.precision == "bf16" else ""
    if not job.needs_training:
        console.say(f"The network needs no training. Scoring it on {place}.")
        return
    optimizer, schedule = (
        each.short_name if isinstance(each, Code) else each.type
        for each in (job.config.optimizer, job.config.schedule)
    )
    rate = job.config.optimizer.to_dict().get("lr")
    length = counted(job.epochs, "epoch")
    length += f" of 1/{job.epochs_per_pass} of the rows each" if job.epochs_per_pass > 1 else ""
    console.say(
        f"Training on {place}: {length}, batches of {job.batch_size}, "
        f"{optimizer}{f' at {rate:g}' if isinstance(rate, float) else ''}, {schedule} schedule"
    )


def show_epoch(console: Console, job: Job, epoch: Epoch) -> None:
    parts = [
        f"epoch {epoch['epoch']:>{len(str(job.epochs))}}/{job.epochs}",
        f"train loss {format_number(epoch['train_loss'])}",
        *_format_validation(job, epoch["validation"]),
        f"{epoch['seconds']:.2f} s *" if epoch["improved"] else f"{epoch['seconds']:.2f} s",
    ]
    console.say(" | ".join(parts))


def _format_validation(job: Job, scores: Scores) -> Iterator[str]:
    """Write an epoch's validation scores for its line of output.

    One or two targets each get their own. More are summed up by the whole loss and the mean of one metric.
    """
    monitor = Monitor.of(job.config.train)
    if len(scores) <= TARGETS_IN_A_LINE:
        for name, metrics in scores.items():
            shown = dict.fromkeys([*list(metrics)[:2], monitor.metric])
            values = "  ".join(
                f"{metric} {format_number(metrics[metric])}" for metric in shown if metric in metrics
            )
            yield f"{'validation' if len(scores) == 1 else name} {values}"
        return
    directions = monitor.directions
    shares = [name for each in scores.values() for name in each if directions[name]]
    texts = []
    for name in dict.fromkeys(["loss", *shares[:1], monitor.text]):
        is_mean = name != "loss" and not Monitor(name).target
        texts.append(
            f"{'mean ' if is_mean else ''}{name} {format_number(Monitor(name).compute(scores, job.graph))}"
        )
    yield f"validation {'  '.join(texts)}"


def show_results(
    console: Console,
    job: Job,
    epochs_run: int,
    reason: str | None,
    results: Mapping[str, Any],
    validation: Evaluation | None,
    folder: Path,
) -> None:
    """Print how a run ended. `reason` is why it stopped early, and `results` is the content of `metrics.json`."""
    train = job.config.train
    if reason:
        console.say(f"Stopped early: {reason}.")
    if "validation" in results and job.needs_training:
        console.say(
            f"\nBest validation {train.monitor} at epoch {results['best_epoch']} of {epochs_run}. Its scores:"
        )
    show_run_scores(console, results)
    for sentence in results.get("tuning", []):
        console.say(f"With these weights, {sentence}.")
    if validation is not None:
        show_advice(console, validation.results.values(), "the validation rows")
    speed = (
        f"Trained for {results['train_seconds']:.1f} s at {results['samples_per_second']:,.0f} samples/s. "
    )
    console.say(f"\n{speed if job.needs_training else ''}Saved in {quoted(folder)}")
    if _gains_from_folds(job):
        console.say(
            "On a table this small, adding `-m sweep.folds=5` usually cuts the error by a few percent."
        )


def _gains_from_folds(job: Job) -> bool:
    is_small_table = len(job.dataset.training) < SMALL_TABLE and all(
        each.is_table_part for each in job.dataset.encoding.inputs
    )
    return is_small_table and not job.config.data.split.folds and suits_ensemble(job)
