"""A run from start to end: train, keep the folder up to date, and score the best epoch."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from layers.errors import NonFiniteError
from trainer.dataset.summary import Summary
from trainer.errors import Interrupted, RunError
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.summarising import choose_reference_rows, summarise
from trainer.evaluation.tuning import tune
from trainer.inference.predictor import Predictor
from trainer.job import Job
from trainer.report.model import RunEnding, build_run_page
from trainer.report.writing import add_report
from trainer.scores.metrics import Scores
from trainer.storage import atomic, folders
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.history import write_history
from trainer.tasks.evaluator_abilities import describe_tunings
from trainer.tasks.result import Scope
from trainer.tasks.verdict import find_shortfalls
from trainer.terminal import training as display
from trainer.terminal.console import Console
from trainer.training.callbacks import Limits, RunCallback, StopRequest, training_threads
from trainer.training.launch import write_config
from trainer.training.lightning import fit
from trainer.training.module import NetworkModule
from trainer.training.precision import settle_precision
from trainer.training.ranks import Ranks
from trainer.training.saving import Saver
from trainer.training.step_log import StepLog
from trainer.training.stored_outputs import add_stored_outputs
from trainer.training.tracking import Tracker


class EpochReporter(RunCallback):
    """Sends each epoch's figures to the console, `history.csv` and the loggers, and records a rate that was found."""

    def __init__(self, job: Job, folder: Path, console: Console, tracker: Tracker) -> None:
        self.job = job
        self.folder = folder
        self.console = console
        self.tracker = tracker

    def after_epoch(self, trainer: pl.Trainer, module: NetworkModule) -> None:
        epoch = module.progress.history[-1]
        if trainer.is_global_zero:
            write_history(self.folder, module.progress.history)
        figures = {"train/loss": epoch["train_loss"], "lr": epoch["lr"]}
        self.tracker.log(epoch["epoch"], figures, validation=epoch["validation"])
        display.show_epoch(self.console, self.job, epoch)

    def after_rate_search(self, trainer: pl.Trainer, module: NetworkModule, rate: float | None) -> None:
        if rate is None:
            self.console.show_notes(
                ["the learning rate finder has set no rate, so `optimizer.lr` stays as it was"]
            )
            return
        if trainer.is_global_zero:
            write_config(module.config, self.folder)
        self.tracker.log_step(module.progress.step, {"found_lr": rate})
        self.console.say(f"The learning rate finder chose {rate:.3g}, which is now the run's `optimizer.lr`.")


class Run:
    """One process's part in training a job into a folder."""

    def __init__(
        self,
        job: Job,
        folder: Path,
        console: Console,
        ranks: Ranks,
        port: int | None,
        last: Checkpoint | None,
    ) -> None:
        """With the checkpoint `last`, the run goes on from where that was saved."""
        if job.config.train.precision == "auto":
            job = settle_precision(job)
            if ranks.leads:
                write_config(job.config, folder)
        self.job = job
        self.folder = folder
        self.console = console
        self.ranks = ranks
        self.port = port
        if last is None or last.training is None:
            self.module = NetworkModule.for_job(job, ranks.local)
        else:
            self.module = NetworkModule(job.config, job.dataset.encoding, job.dataset.digest, ranks.local)
            self.module.network.restore(last.weights)
            self.module.load_training_state(last.training)
        self.network, self.progress = self.module.network, self.module.progress
        self.module.logs_epochs = False  # the tracker sends them
        self.stop = StopRequest()
        self.saver = Saver(folder, console, self.stop, last)
        self.tracker = Tracker(job.config, folder, console, is_leader=ranks.leads)

    def complete(self, callbacks: Sequence[RunCallback] = (), *, with_results: bool = True) -> list[str]:
        """Train, and give a warning for each target on which the model does not beat its baseline.

        `callbacks` are called after each step and epoch, before the limits are applied and the run is saved. Without
        `with_results`, the best epoch is saved and scored, but not reported.
        """
        job = self.job
        with ExitStack() as stack:
            if self.ranks.leads:
                stack.enter_context(self.console.log_to(self.folder / folders.LOG))
            threads = stack.enter_context(training_threads(self.module, job, sharing=self.ranks.per_node))
            choice = self.module.engine_choice(job)
            engines = display.name_engines(self.network, has_native_steps=choice.has_native_steps)
            notes = [*filter(None, [choice.note])]
            display.show_start(
                self.console, job, self.network, engines, notes, self.ranks.world_size, threads
            )
            stack.push(lambda failure, *_: self.tracker.close(succeeded=failure is None))
            self.job = add_stored_outputs(job, self.network, self.console, folders.shared_cache(self.folder))
            if not job.needs_training:
                self._score_as_published()
            elif self.progress.reason_to_stop(job.config.train) is None:
                self._train(callbacks)
            elif self.progress.was_stopped:
                self.console.say("No epoch is left, since a callback ended the run.")
            else:
                self.console.say(
                    "No epoch is left. To go on, raise `train.epochs`, or the limit that stopped it."
                )
            if not self.ranks.leads:
                return []
            self.saver.close(self.module)
            self.network.eval().restore(self.saver.best_weights)
            self.network.environment.trace_level = 0  # these passes would bury the run's own traces
            held_out, results = self._score_best("report" if with_results else "scores")
            summary = self._store_summary(results)
            shortfalls = find_shortfalls(
                results.get("validation", {}), results["baseline"].get("validation", {})
            )
            if with_results:
                self._report(held_out, results, summary, shortfalls)
            self.console.show_alerts(shortfalls)
        return shortfalls

    def _score_as_published(self) -> None:
        """Stand in for training with one epoch of no steps, which tunes the heads and scores the validation rows."""
        module, dataset = self.module, self.job.dataset
        if self.progress.history or not self.ranks.leads:
            return
        module.precompute(dataset.sampler.choose_statistics_samples())
        scores: Scores = {}
        if (validation := dataset.splits.get("validation")) is not None:
            tune(self.network, validation, self.job.config.train.tuned)
            scores = Evaluation.of(Predictor(self.network, validation), own=module.own_metrics).scores
        else:
            tune(self.network, dataset.splits["train"], self.job.config.train.tuned, is_held_out=False)
        monitored = module.monitor.compute(scores, self.network.graph)
        self.progress.close_epoch(lr=0.0, rows=0, scores=scores, monitored=monitored, monitor=module.monitor)
        self.saver.save_untrained(module)

    def _train(self, further: Sequence[RunCallback]) -> None:
        job, progress, device = self.job, self.progress, self.network.device
        self.console.show_notes(self.module.transfer_notes)
        if self.module.is_precomputed:
            done = f"{progress.steps_in_epoch} of its {job.steps_per_epoch} steps"
            self.console.say(f"Resuming in epoch {len(progress.history) + 1}, after {done}.")
        if self.ranks.leads:
            (self.folder / folders.METRICS).unlink(missing_ok=True)  # it marks a run as finished
        if (every := job.config.train.log_every) and self.ranks.leads:
            self.module.report_step = StepLog(
                every, job.total_steps, self.folder, self.console, self.tracker
            ).add
        reporter = EpochReporter(job, self.folder, self.console, self.tracker)
        callbacks = [self.stop, *further, Limits(), reporter, self.saver]
        loggers = self.tracker.for_callbacks() if self.module.own_callbacks else []
        bar = self.console.show_progress("training", job.total_steps, lambda: progress.step)
        try:
            with self.stop.listening(), bar:
                fit(self.module, job, callbacks, loggers, self.folder, self.ranks, self.port)
        except NonFiniteError as error:
            if self.ranks.leads:
                self.saver.close(self.module)
            kept = f"; {folders.BEST} keeps epoch {self.saver.saved_best}" if self.saver.saved_best else ""
            problem = f"training diverged in epoch {len(progress.history) + 1}: {error}{kept}"
            self.console.record(problem)
            raise RunError(
                problem, "lower `optimizer.lr`, set `train.clip_norm`, or check that layer's input"
            ) from None
        self.job = replace(job, config=self.module.config)  # a search may have changed the learning rate
        self.network.to(device)  # Lightning leaves it on the host
        if self.stop.signal_number:  # it came during the last save
            if self.ranks.leads:
                self.saver.close(self.module)
            raise Interrupted(self.stop.signal_number)

    def _score_best(self, scope: Scope) -> tuple[dict[str, Evaluation], dict[str, Any]]:
        """Score the best epoch on the held-out splits. Give their evaluations, and the content of `metrics.json`."""
        progress, splits = self.progress, self.job.dataset.splits
        seconds = sum(epoch["seconds"] for epoch in progress.history)
        samples = self.job.dataset.sampler.epoch_size * progress.step / self.job.steps_per_epoch
        results: dict[str, Any] = {
            "best_epoch": progress.best["epoch"],
            "train_seconds": seconds,
            "samples_per_second": samples / seconds if samples else 0.0,
        }
        held_out = {
            name: Evaluation.of(Predictor(self.network, split), scope, self.module.own_metrics)
            for name, split in splits.items()
            if name != "train"
        }
        results |= {name: evaluation.scores for name, evaluation in held_out.items()}
        if "validation" in splits:  # as they chose the epoch, to the last bit
            results["validation"] = progress.best["validation"]
        results["baseline"] = {name: evaluation.baseline for name, evaluation in held_out.items()}
        return held_out, results

    def _store_summary(self, results: Mapping[str, Any]) -> Summary:
        """Add the summary of the data and of the best epoch's predictions and scores to `best.ckpt`."""
        dataset = self.job.dataset
        scores = {name: results[name] for name in ("validation", "test") if name in results}
        predictor = Predictor(self.network, choose_reference_rows(dataset))
        summary = summarise(dataset.encoding, dataset.splits["train"], [predictor], scores)
        best = self.module.checkpoint(self.saver.best_weights, self.progress.best_number)
        replace(best, summary=summary).write(self.folder / folders.BEST)
        return summary

    def _report(
        self,
        held_out: Mapping[str, Evaluation],
        results: dict[str, Any],
        summary: Summary,
        shortfalls: list[str],
    ) -> None:
        """Write the history, the report and `metrics.json`, and print the results."""
        progress, epochs = self.progress, len(self.progress.history)
        if self.job.needs_training:
            write_history(self.folder, progress.history)
        predictor = Predictor(self.network, self.job.dataset.splits["train"])
        tested = held_out["test"].results if "test" in held_out else {}
        if tuning := describe_tunings(predictor.evaluators.values(), tested):
            results["tuning"] = tuning
        ending = RunEnding(self.folder, results["best_epoch"], epochs, shortfalls)
        page = partial(build_run_page, self.job, self.network, summary, held_out, ending)
        self.console.show_notes(add_report(self.folder, page))
        self.tracker.log(results["best_epoch"], {}, test=results.get("test", {}))
        atomic.write(self.folder / folders.METRICS, json.dumps(results, indent=2, ensure_ascii=False) + "\n")
        reason = progress.reason_to_stop(self.job.config.train)
        display.show_results(
            self.console, self.job, epochs, reason, results, held_out.get("validation"), self.folder
        )
        for findings in sorted(self.folder.glob("fit-profile*.txt")):
            self.console.say(f"The profiler's findings are in {folders.quoted(findings)}.")
