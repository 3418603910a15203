"""A run from start to end: train, keep the folder up to date, and score the best epoch."""

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from layers.runtime.diagnostics import NonFiniteError
from layers.runtime.network import Network
from trainer.config import yaml_text
from trainer.display import training as display
from trainer.display.console import Console
from trainer.errors import Interrupted, RunError
from trainer.evaluation.scoring import infer, score
from trainer.hardware import suitable_threads, using_threads
from trainer.job import Job
from trainer.storage import atomic, folders
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.tables import write_table
from trainer.training.lightning import StopRequest, fit
from trainer.training.module import NetworkModule
from trainer.training.progress import Epoch, Progress

SAVE_GAP = 1.0
"""Seconds. Epochs that are shorter do not each wait for the disk."""


class Run:
    def __init__(
        self, job: Job, network: Network, folder: Path, console: Console, last: Checkpoint | None = None
    ) -> None:
        """With `last`, the run goes on from there."""
        self.job = job
        self.folder = folder
        self.console = console
        self.network = network
        self.stop = StopRequest()
        self.is_new = last is None
        stored = (last and last.training) or {"progress": {}, "optimizer": {}}
        self.progress = Progress(**stored["progress"])
        self.module = NetworkModule(self.network, job, self.progress, self, stored["optimizer"])
        if last is not None:
            self.network.restore(last.weights)
        self._saved_at = -SAVE_GAP
        self._saved_best = 0

    def complete(self) -> dict[str, Any]:
        """Train to the end, and give what `metrics.json` holds."""
        job, train = self.job, self.job.config.train
        atomic.write(self.folder / folders.CONFIG, yaml_text.dump(job.config.to_dict()))
        (self.folder / folders.METRICS).unlink(missing_ok=True)
        threads = train.threads or suitable_threads(job.graph, job.batch_size)
        with using_threads(threads), self.console.logging_to(self.folder / folders.LOG):
            display.show_start(self.console, job, self.network)
            if not self.progress.is_finished(job.epochs, train.patience):
                self._train()
            return self._finish()

    def _train(self) -> None:
        if self.is_new:
            self.module.precompute()
        total = self.module.order.steps_per_epoch * self.job.epochs
        try:
            with (
                self.stop.listening(),
                self.console.progress_bar("training", total, lambda: self.progress.step),
            ):
                self._saved_at = time.monotonic()
                fit(self.module, self.network.device, self.stop)
        except NonFiniteError as error:
            self._save_best()
            kept = f"; {folders.BEST} keeps epoch {self._saved_best}" if self._saved_best else ""
            problem = f"training stopped in epoch {len(self.progress.history) + 1}: {error}{kept}"
            self.console.record(problem)
            raise RunError(
                problem, "lower `optimizer.lr`, set `train.clip_norm`, or check that layer's input"
            ) from None

    def after_step(self, module: NetworkModule) -> None:
        self._save_if_due(self.job.config.train.checkpoint_every)

    def after_epoch(self, module: NetworkModule, epoch: Epoch) -> None:
        gap = min(SAVE_GAP, self.job.config.train.checkpoint_every)
        self._write_history()
        display.show_epoch(self.console, self.job, epoch)
        self._save_if_due(0 if epoch["epoch"] == 1 or module.trainer.should_stop else gap)

    def _save_if_due(self, gap: float) -> None:
        stopping = self.stop.signal_number
        if stopping or time.monotonic() - self._saved_at >= gap:
            self._save_best()
            training = {"progress": vars(self.progress), "optimizer": self.module.updater.optimizer.state()}
            last = self._checkpoint(self.network.snapshot(), len(self.progress.history))
            replace(last, training=training).write(self.folder / folders.LAST)
            self._saved_at = time.monotonic()
        if stopping:
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {display.quoted(self.folder)}"
            )
            raise Interrupted(stopping)

    def _save_best(self) -> None:
        if self.progress.history and self._saved_best != (best := self.progress.best["epoch"]):
            self._checkpoint(self.progress.best_weights, best).write(self.folder / folders.BEST)
            self._saved_best = best

    def _checkpoint(self, weights: dict[str, Any], epoch: int) -> Checkpoint:
        dataset = self.job.dataset
        return Checkpoint(self.job.config, dataset.encoding, weights, epoch, dataset.digest)

    def _write_history(self) -> None:
        rows = [
            {
                "epoch": epoch["epoch"],
                "step": epoch["step"],
                "lr": epoch["lr"],
                "train_loss": epoch["train_loss"],
            }
            | {
                f"validation.{target}.{metric}": value
                for target, metrics in epoch["validation"].items()
                for metric, value in metrics.items()
            }
            | {"seconds": round(epoch["seconds"], 4)}
            for epoch in self.progress.history
        ]
        write_table(
            self.folder / folders.HISTORY, [pl.DataFrame(rows, infer_schema_length=None)], durable=False
        )

    def _finish(self) -> dict[str, Any]:
        progress, splits = self.progress, self.job.dataset.splits
        self._save_best()
        self._write_history()
        self.network.restore(progress.best_weights)
        seconds = sum(epoch["seconds"] for epoch in progress.history)
        results: dict[str, Any] = {
            "best_epoch": progress.best["epoch"],
            "train_seconds": seconds,
            "samples_per_second": len(splits["train"]) * len(progress.history) / seconds,
            "validation": progress.best["validation"],
        }
        if "test" in splits:
            results["test"] = score(self.network, splits["test"], infer(self.network, splits["test"]))
        atomic.write(self.folder / folders.METRICS, json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        display.show_results(self.console, self.job, len(progress.history), results, self.folder)
        return results
