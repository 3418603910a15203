"""A run from start to end: train, keep the folder up to date, and score the best epoch."""

import json
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from layers.errors import NonFiniteError
from trainer.config.run import RunConfig
from trainer.defaults.budget import default_threads
from trainer.display import training as display
from trainer.display.console import Console
from trainer.errors import Interrupted, RunError
from trainer.evaluation.scoring import Evaluation
from trainer.hardware import make_network, tuned_for_training
from trainer.job import Job
from trainer.report.model import run_page
from trainer.report.writing import add_report
from trainer.storage import atomic, folders
from trainer.storage.checkpoint import Checkpoint, Snapshot
from trainer.storage.history import Epoch, write_history
from trainer.training.distributed import Distributed
from trainer.training.lightning import StopRequest, fit
from trainer.training.module import NetworkModule
from trainer.training.progress import Progress
from trainer.training.ranks import Ranks
from trainer.training.tracking import Tracker
from trainer.training.transfer import transfer

SAVE_GAP = 1.0
"""Seconds. Epochs that are shorter do not each wait for the disk."""


class Run:
    def __init__(
        self,
        job: Job,
        folder: Path,
        console: Console,
        ranks: Ranks,
        port: int | None,
        last: Checkpoint | None,
    ) -> None:
        """With `last`, the run goes on from there."""
        self.job = job
        self.folder = folder
        self.console = console
        self.ranks = ranks
        self.port = port
        self.network = make_network(job.graph, job.config.train, ranks.local)
        self.distributed = Distributed(ranks, self.network.device)
        self.stop = StopRequest()
        self.tracker = Tracker(job.config if ranks.leads else RunConfig(), folder, console)
        self.is_new = last is None
        stored = (last and last.training) or {"progress": {}, "optimizer": {}}
        self.progress = Progress(**stored["progress"])
        self.module = NetworkModule(
            self.network, job, self.distributed, self.progress, self, stored["optimizer"]
        )
        if last is not None:
            self.network.restore(last.weights)
        self._saved_at = time.monotonic()
        self._saved_best = 0

    def complete(self) -> None:
        job, train = self.job, self.job.config.train
        with ExitStack() as stack:
            threads = train.threads or default_threads(job.graph, job.batch_size, sharing=self.ranks.per_node)
            stack.enter_context(tuned_for_training(threads))
            if self.ranks.leads:
                stack.enter_context(self.console.logging_to(self.folder / folders.LOG))
            display.show_start(self.console, job, self.network, self.ranks.world_size)
            stack.push(lambda failure, *_: self.tracker.close(succeeded=failure is None))
            if self.progress.is_finished(job.epochs, train.patience):
                self.console.say("No epoch is left. To go on, raise `train.epochs` or `train.patience`.")
            else:
                self._train()
            if self.ranks.leads:
                self._finish()

    def _train(self) -> None:
        steps_per_epoch = self.module.steps_per_epoch
        if self.is_new:
            self.module.precompute(keep=self._transfer())
        else:
            epochs, steps = len(self.progress.history), self.progress.step
            done = steps - epochs * steps_per_epoch
            self.console.say(f"Resuming in epoch {epochs + 1}, after {done} of its {steps_per_epoch} steps.")
        if self.ranks.leads:
            (self.folder / folders.METRICS).unlink(missing_ok=True)  # it marks a run as finished
        bar = self.console.progress_bar(
            "training", steps_per_epoch * self.job.epochs, lambda: self.progress.step
        )
        try:
            with self.stop.listening(), bar:
                fit(self.module, self.network.device, self.stop, self.ranks, self.port)
        except NonFiniteError as error:
            self._save_best()
            kept = f"; {folders.BEST} keeps epoch {self._saved_best}" if self._saved_best else ""
            problem = f"training diverged in epoch {len(self.progress.history) + 1}: {error}{kept}"
            self.console.record(problem)
            raise RunError(
                problem, "lower `optimizer.lr`, set `train.clip_norm`, or check that layer's input"
            ) from None
        self.network.to(self.distributed.device)  # Lightning leaves it on the host
        if self.stop.signal_number:  # it came during the last save
            raise Interrupted(self.stop.signal_number)

    def _transfer(self) -> set[str]:
        if (path := self.job.config.train.init_from) is None:
            return set()
        kept, notes = transfer(Checkpoint.read(folders.checkpoint_path(Path(path))), self.network)
        self.console.notes(notes)
        return kept

    def after_step(self) -> None:
        self._save_if_due(self.job.config.train.checkpoint_every)

    def after_epoch(self, epoch: Epoch, is_last: bool) -> None:
        if self.ranks.leads:
            write_history(self.folder, self.progress.history)
        figures = {"train/loss": epoch["train_loss"], "lr": epoch["lr"]}
        self.tracker.log(epoch["epoch"], figures, validation=epoch["validation"])
        display.show_epoch(self.console, self.job, epoch)
        gap = min(SAVE_GAP, self.job.config.train.checkpoint_every)
        self._save_if_due(0 if is_last or epoch["epoch"] == 1 else gap)

    def _save_if_due(self, gap: float) -> None:
        stopping = self.distributed.largest(self.stop.signal_number)
        if self.ranks.leads and (stopping or time.monotonic() - self._saved_at >= gap):
            training = {"progress": vars(self.progress), "optimizer": self.module.updater.optimizer.state()}
            self._write(folders.LAST, self.network.snapshot(), len(self.progress.history), training)
            self._save_best()
            self._saved_at = time.monotonic()
        if stopping:
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {folders.quoted(self.folder)}"
            )
            raise Interrupted(stopping)

    def _save_best(self) -> None:
        if self.ranks.leads and self.progress.history and self._saved_best != self.progress.best["epoch"]:
            self._write(folders.BEST, self.progress.best_weights, self.progress.best["epoch"])
            self._saved_best = self.progress.best["epoch"]

    def _write(
        self, name: str, weights: Snapshot, epoch: int, training: dict[str, Any] | None = None
    ) -> None:
        dataset = self.job.dataset
        Checkpoint(self.job.config, dataset.encoding, weights, epoch, dataset.digest, training).write(
            self.folder / name
        )

    def _finish(self) -> None:
        progress, splits = self.progress, self.job.dataset.splits
        self._save_best()
        write_history(self.folder, progress.history)
        self.network.restore(progress.best_weights)
        seconds = sum(epoch["seconds"] for epoch in progress.history)
        results: dict[str, Any] = {
            "best_epoch": progress.best["epoch"],
            "train_seconds": seconds,
            "samples_per_second": len(splits["train"]) * len(progress.history) / seconds,
        }
        self.network.environment.trace_level = 0  # these passes would bury the run's own traces
        held_out = {
            name: Evaluation.of(self.network, split, "report")
            for name, split in splits.items()
            if name != "train"
        }
        results |= {name: evaluation.scores for name, evaluation in held_out.items()}
        if "validation" in splits:  # as they chose the epoch, to the last bit
            results["validation"] = progress.best["validation"]
        results["baseline"] = {name: evaluation.baseline for name, evaluation in held_out.items()}
        page = partial(
            run_page,
            self.job,
            self.network,
            self.folder,
            held_out,
            results["best_epoch"],
            len(progress.history),
        )
        add_report(self.folder, page, self.console)
        self.tracker.log(results["best_epoch"], {}, test=results.get("test", {}))
        atomic.write(self.folder / folders.METRICS, json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        display.show_results(self.console, self.job, len(progress.history), results, self.folder)
