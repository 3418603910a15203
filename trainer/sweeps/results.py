"""How the trials of a sweep stand, by their validation scores alone."""

import json
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from trainer.scores.monitor import Monitor
from trainer.storage import folders
from trainer.storage.tables import write_table
from trainer.sweeps.record import FAILURE, Record, Trial, has_ended


@dataclass(frozen=True)
class Outcome:
    """Of one finished run."""

    path: str
    objective: float
    loss: float
    best_epoch: int


@dataclass(frozen=True)
class Standing:
    trial: Trial
    outcomes: list[Outcome]
    """Best first."""
    error: str | None
    has_ended: bool

    @property
    def objective(self) -> float:
        """The mean over folds and seeds. NaN unless every run has finished."""
        return statistics.fmean(each.objective for each in self.outcomes) if self.is_ranked else math.nan

    @property
    def spread(self) -> float | None:
        values = [each.objective for each in self.outcomes]
        return statistics.stdev(values) if self.is_ranked and len(values) > 1 else None

    @property
    def is_ranked(self) -> bool:
        return self.has_ended and self.error is None

    @property
    def status(self) -> str:
        return "finished" if self.is_ranked else "failed" if self.error else "waiting"


def standing(folder: Path, record: Record, trial: Trial) -> Standing:
    monitor, runs = Monitor(record.objective), record.runs(trial)
    outcomes, error = [], trial.error
    for path in runs:
        if (folder / path / folders.METRICS).exists():
            results = json.loads((folder / path / folders.METRICS).read_bytes())
            scores = results.get("validation", {})
            loss = sum(metrics.get("loss", math.inf) for metrics in scores.values())
            outcomes.append(Outcome(path, monitor.value(scores), loss, results["best_epoch"]))
            if math.isnan(outcomes[-1].objective):
                error = error or f"`{record.objective}` is not defined on its validation rows"
        elif (folder / path / FAILURE).exists():
            error = error or (folder / path / FAILURE).read_text(encoding="utf-8").strip()
    outcomes.sort(key=lambda outcome: monitor.badness(outcome.objective))
    return Standing(trial, outcomes, error, all(has_ended(folder / path) for path in runs))


def ranked(standings: Iterable[Standing], record: Record) -> list[Standing]:
    """Best first, then those that failed. A tie goes to the lower validation loss."""

    def place(each: Standing) -> tuple[float, float]:
        loss = sum(outcome.loss for outcome in each.outcomes) if each.is_ranked else 0
        return Monitor(record.objective).badness(each.objective), loss

    return sorted(sorted(standings, key=lambda each: each.trial.number), key=place)


def write_trials(folder: Path, standings: list[Standing]) -> None:
    """A row for each trial that has ended."""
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
        for each in standings
        if each.has_ended
    ]
    if rows:
        write_table(folder / folders.TRIALS, [pl.DataFrame(rows, infer_schema_length=None)], durable=False)
