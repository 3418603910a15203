"""Choosing trials with Optuna. Its study lives in the sweep folder, where Optuna's own tools can open it."""

import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
import sqlalchemy
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from trainer.errors import RunError
from trainer.storage import folders
from trainer.sweeps.space import ChoiceDimension, IntervalDimension, Point, Space

RANDOM_SHARE = 0.3
"""The share of a search's trials that are drawn at random, before it starts to learn from their scores."""


class Search:
    """An Optuna study that proposes the points of a sweep, and learns from their objectives."""

    def __init__(self, folder: Path, space: Space, *, trials: int, maximize: bool, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.distributions = {key: _to_distribution(dimension) for key, dimension in space.items()}
        self.seed = seed
        self.random_trials = min(max(round(trials * RANDOM_SHARE), 4), 10)
        self.study = optuna.create_study(
            storage=to_sqlite_url(folder / folders.STUDY),
            study_name="stackfit",
            direction="maximize" if maximize else "minimize",
            load_if_exists=True,
        )

    def ask(self) -> tuple[int, Point]:
        """Propose the next trial's number and point. Each has its own seed, so resuming does not change a search."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            seed = (self.seed * 1_000_003 + len(self.study.get_trials(deepcopy=False))) % 2**32
            self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self.random_trials)
            trial = self.study.ask(self.distributions)
        return trial.number, {key: str(trial.params[key]) for key in self.distributions}

    def tell(self, number: int, objective: float, *, is_pruned: bool = False) -> None:
        """Report a trial's objective to the study, with NaN for a failure. A second report of a trial is ignored."""
        if is_pruned:
            self.study.tell(number, state=TrialState.PRUNED, skip_if_finished=True)
        elif math.isnan(objective):
            self.study.tell(number, state=TrialState.FAIL, skip_if_finished=True)
        else:
            self.study.tell(number, objective, skip_if_finished=True)

    def abandon_all_but(self, numbers: Collection[int]) -> None:
        """Mark as failed each open trial that is not in `numbers`: it was proposed just before a crash."""
        for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if trial.number not in numbers:
                self.tell(trial.number, math.nan)


@contextmanager
def explain_study_failures(folder: Path) -> Iterator[None]:
    """Turn a failure of the study's database, such as a full disk, into a `RunError` with a remedy."""
    try:
        yield
    except (sqlalchemy.exc.DBAPIError, optuna.exceptions.StorageInternalError) as error:
        problem = f"cannot use {folder / folders.STUDY}: {error.__cause__ or error}".partition("\n")[0]
        fix = f"free some space or bring back the file, then `stackfit resume {folders.quoted(folder)}`"
        raise RunError(problem, fix) from None


def to_sqlite_url(path: Path) -> str:
    """Give SQLAlchemy's URL for a database file.

    The path is passed as a `file:` URI for SQLite to decode, since SQLAlchemy's releases decode paths differently.
    """
    return str(sqlalchemy.URL.create("sqlite", database=path.absolute().as_uri(), query={"uri": "true"}))


def _to_distribution(dimension: ChoiceDimension | IntervalDimension) -> BaseDistribution:
    if isinstance(dimension, ChoiceDimension):
        return CategoricalDistribution(dimension.values)
    if dimension.is_whole:
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.is_log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.is_log)
