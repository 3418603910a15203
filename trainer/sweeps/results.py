"""The results of a sweep's trials, read from their run folders and ranked by validation scores alone."""

import filecmp
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.scores.metrics import Scores
from trainer.storage import folders
from trainer.storage.history import read_history, read_metrics
from trainer.storage.table_writer import write_table
from trainer.sweeps.record import SweepRecord, Trial, has_ended, refit_folder_for
from trainer.tasks.verdict import find_shortfalls


@dataclass(frozen=True)
class RunScore:
    """The scores of one finished run of a trial. All but `test` are from its validation rows."""

    path: str
    """The run's folder, relative to the sweep's."""
    objective: float
    loss: float
    best_epoch: int
    scores: Scores
    baseline: Scores
    test: Scores


@dataclass(frozen=True)
class TrialResult:
    """How one trial of a sweep stands, over all its folds and seeds."""

    trial: Trial
    runs: list[RunScore]
    """The trial's finished runs, best first."""
    error: str | None
    has_ended: bool
    is_pruned: bool = False

    @property
    def objective(self) -> float:
        """The mean of the sweep's objective over folds and seeds, or NaN unless every run has finished."""
        return statistics.fmean(each.objective for each in self.runs) if self.is_ranked else math.nan

    @property
    def spread(self) -> float | None:
        """The standard deviation of the objective over a finished trial's runs, or `None` if it has only one."""
        values = [each.objective for each in self.runs]
        return statistics.stdev(values) if self.is_ranked and len(values) > 1 else None

    @property
    def mean_scores(self) -> Scores:
        """The mean over folds and seeds of each validation metric."""
        return summarise([run.scores for run in self.runs], statistics.fmean)

    @property
    def shortfalls(self) -> list[str]:
        """Sentences that warn of targets on which the trial's mean scores do not beat the baseline."""
        baseline = summarise([run.baseline for run in self.runs], statistics.fmean)
        return find_shortfalls(self.mean_scores, baseline)

    @property
    def test_spread(self) -> dict[str, Scores]:
        """The `mean` and the standard `deviation` of the runs' test scores. Empty unless several runs have any."""
        tests = [run.test for run in self.runs if run.test]
        if len(tests) < 2:
            return {}
        return {"mean": summarise(tests, statistics.fmean), "deviation": summarise(tests, statistics.stdev)}

    @property
    def is_ranked(self) -> bool:
        """Whether all the trial's runs have finished, with none failed or pruned."""
        return self.has_ended and self.error is None and not self.is_pruned

    @property
    def status(self) -> str:
        if self.error:
            return "failed"
        if self.is_pruned:
            return "pruned"
        return "finished" if self.has_ended else "waiting"


def summarise(runs: Sequence[Scores], statistic: Callable[[list[float]], float]) -> Scores:
    """Apply `statistic` across the runs' scores, to each metric that every run has."""
    return {
        target: {
            name: statistic([run[target][name] for run in runs])
            for name in metrics
            if all(name in run.get(target, {}) for run in runs)
        }
        for target, metrics in runs[0].items()
    }


def read_trial_result(folder: Path, record: SweepRecord, trial: Trial) -> TrialResult:
    """Read how a trial stands from the files of its runs. `folder` is the sweep's."""
    monitor, paths = record.monitor, record.list_runs(trial)
    runs, error = [], trial.error
    for path in paths:
        if (folder / path / folders.METRICS).exists():
            stored = read_metrics(folder / path)
            scores = stored.validation
            loss = sum(metrics.get("loss", math.inf) for metrics in scores.values())
            baseline = stored.baseline.get("validation", {})
            runs.append(
                RunScore(
                    path, monitor.compute(scores), loss, stored.best_epoch, scores, baseline, stored.test
                )
            )
            if math.isnan(runs[-1].objective):
                error = error or f"`{record.objective}` is not defined on its validation rows"
        elif (folder / path / folders.FAILURE).exists():
            error = error or (folder / path / folders.FAILURE).read_text(encoding="utf-8").strip()
    runs.sort(key=lambda run: monitor.to_sort_key(run.objective))
    is_pruned = any((folder / run.path / folders.PRUNED).exists() for run in runs)
    ended = is_pruned or all(has_ended(folder / path) for path in paths)
    return TrialResult(trial, runs, error, ended, is_pruned)


def read_objective_curve(run: Path, record: SweepRecord) -> list[float]:
    """Read a run's objective after each epoch, stopping before the first epoch at which it is undefined."""
    history, curve = read_history(run / folders.HISTORY), []
    for row in history.iter_rows(named=True) if history is not None else ():
        scores: Scores = {}
        for column, value in row.items():
            if column.startswith("validation.") and value is not None:
                target, _, metric = column.removeprefix("validation.").rpartition(".")
                scores.setdefault(target, {})[metric] = value
        curve.append(record.monitor.compute(scores))
    return list(takewhile(math.isfinite, curve))


def rank_results(results: Iterable[TrialResult], record: SweepRecord) -> list[TrialResult]:
    """Sort trials best first, with the pruned and then the failed ones last. A tie goes to the lower loss."""

    def measure_badness(each: TrialResult) -> tuple[float, float]:
        loss = sum(run.loss for run in each.runs) if each.is_ranked else float(not each.is_pruned)
        return record.monitor.to_sort_key(each.objective), loss

    return sorted(sorted(results, key=lambda each: each.trial.number), key=measure_badness)


def read_ranking(folder: Path, record: SweepRecord) -> list[TrialResult]:
    return rank_results((read_trial_result(folder, record, trial) for trial in record.trials), record)


def list_best_models(folder: Path, record: SweepRecord) -> list[Path]:
    """List a run folder for each finished trial: first the one that gave the sweep's `best.ckpt`, then by rank.

    A trial's folder is that of its refit on all training rows if it has one, else its first fold, else its best seed.
    """
    models = []
    for result in [each for each in read_ranking(folder, record) if each.is_ranked]:
        refit, paths = refit_folder_for(folder, result.trial), [run.path for run in result.runs]
        if (refit / folders.METRICS).exists():
            models.append(refit)
        else:
            models.append(folder / (min(paths) if record.settings.folds else paths[0]))
    if not models:
        fix = f"see {folders.TRIALS} there, or continue with `stackfit resume {folders.quoted(folder)}`"
        raise InputError(f"no trial in {folder} has finished", fix=fix)
    best = folder / folders.BEST
    if not best.is_file():
        return models
    copies = (
        run
        for run in models
        if (run / folders.BEST).is_file() and filecmp.cmp(run / folders.BEST, best, shallow=False)
    )
    leader = next(copies, best)
    return [leader, *(run for run in models if run != leader)]


def write_trials(folder: Path, results: list[TrialResult]) -> None:
    """Write `trials.csv`, with the status, objective and swept values of each trial that has ended."""
    rows = [
        {
            "trial": each.trial.number,
            "status": each.status,
            "objective": each.objective if each.is_ranked else None,
            "objective_std": each.spread,
            "path": f"trial_{each.trial.number}" if each.trial.config else None,
            "error": each.error,
        }
        | each.trial.point
        for each in results
        if each.has_ended
    ]
    if rows:
        write_table(folder / folders.TRIALS, [pl.DataFrame(rows, infer_schema_length=None)], durable=False)
