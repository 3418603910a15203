"""What only some evaluators can do. An evaluator has an ability by inheriting from its class."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from layers.tasks.base import Task
from trainer.data.rows import Array, Split
from trainer.scores.metrics import Predictions
from trainer.tasks.base import Evaluator, T_co

WeightedBatches = Iterable[tuple[Predictions, Array]]
"""Batches of predictions, each with the `(samples,)` weights of its samples."""


class TunesStatistics(Evaluator[T_co]):
    """An evaluator that chooses some of its task's statistics after each epoch, from held-out predictions."""

    tunes_on_training_rows: ClassVar[bool]
    """Whether a run that holds no rows out tunes on its training rows, rather than not at all."""

    @property
    @abstractmethod
    def tuned_statistics(self) -> Sequence[str]:
        """The names of the statistics that `tune` chooses. Empty if the head's options fix them all."""

    @abstractmethod
    def tune(self, batches: WeightedBatches) -> dict[str, Array]:
        """Choose a value for each of `tuned_statistics`. Not called if there are none."""


class UsesThreshold(TunesStatistics[T_co]):
    """An evaluator that predicts a label when the label's probability reaches the stored statistic `threshold`."""

    tunes_on_training_rows = True

    def use_threshold(self, threshold: float) -> None:
        """Answer by this threshold instead of the stored one. Raise `InputError` if no label could have it."""
        self.statistics = {**self.statistics, "threshold": np.array(threshold)}

    @abstractmethod
    def describe_threshold(self) -> str:
        """Tell the user, in a sentence, which threshold is in use. Called only if there is one."""


class ReconcilesRules(Evaluator[T_co]):
    """An evaluator that finds one decision rule, such as a threshold, for several models that are averaged."""

    @abstractmethod
    def reconcile(self, others: Sequence[Self], *, has_given_threshold: bool) -> T_co:
        """Give a task that answers as this model and the others all do. Raise `InputError` if their rules conflict."""


class PaintsMistakes(Evaluator[T_co]):
    """An evaluator that paints the truth and the prediction over an input picture, for the report's worst mistakes."""

    @abstractmethod
    def paint_mistake(self, picture: bytes, batch: Predictions, entry: int) -> bytes:
        """Turn the PNG file of an entry's input into one of two pictures side by side: truth and prediction."""

    @abstractmethod
    def describe_painting(self, labels: Sequence[str]) -> str:
        """Give the caption that explains the colours of `paint_mistake`."""


class Suggestion(NamedTuple):
    """An option of a head that is likely to give a better model. `init` writes it, and a run points to it."""

    option: str
    value: str
    reason: str


class SuggestsOptions(Evaluator[T_co]):
    """An evaluator that can tell from the target's values which options would suit its head."""

    @abstractmethod
    def suggest_options(self, splits: Mapping[str, Split]) -> list[Suggestion]:
        """List the options that the head lacks and that suit the target's values in all these splits."""


def list_tuned_statistics(evaluator: Evaluator[Task]) -> Sequence[str]:
    """Name the statistics that an evaluator chooses after each epoch. Most evaluators choose none."""
    return evaluator.tuned_statistics if isinstance(evaluator, TunesStatistics) else ()


def select_threshold_users(evaluators: Iterable[Evaluator[Task]]) -> list[UsesThreshold[Task]]:
    """Pick the evaluators whose answers a threshold can decide."""
    return [each for each in evaluators if isinstance(each, UsesThreshold) and each.task.takes_threshold]
