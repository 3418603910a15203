"""What only some evaluators can do. An evaluator has an ability by inheriting from its class."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from layers.tasks.base import Task
from trainer.data.rows import Array, Indices, Split
from trainer.scores.metrics import Predictions, as_rows
from trainer.tasks.base import Evaluator, T_co
from trainer.tasks.peers import PeerFamily
from trainer.tasks.result import EvaluationResult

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

    @property
    @abstractmethod
    def threshold(self) -> float | dict[str, float] | None:
        """The threshold in use, or that of each label. `None` if answers do not follow from one."""

    def use_threshold(self, threshold: float) -> None:
        """Answer by this threshold instead of the stored one. Raise `InputError` if no label could have it."""
        self.statistics = {**self.statistics, "threshold": np.array(threshold)}

    @abstractmethod
    def describe_threshold(self) -> str:
        """Tell the user, in a sentence, which threshold is in use. Called only if there is one."""

    def describe_tuning(self, test: EvaluationResult | None) -> str:
        """Tell the user which threshold was chosen. `test` holds any results on test rows, with their details."""
        return self.describe_threshold()


class ReconcilesRules(Evaluator[T_co]):
    """An evaluator that finds one decision rule, such as a threshold, for several models that are averaged."""

    @abstractmethod
    def reconcile(self, others: Sequence[Self], *, has_given_threshold: bool) -> T_co:
        """Give a task that answers as this model and the others all do. Raise `InputError` if their rules conflict."""


class AnswersOnce(Evaluator[T_co]):
    """An evaluator whose prediction for an entry can be summed up in one number, which can be explained and watched.

    If the prediction has several such numbers, as a probability for each class, those are its aspects.
    """

    @property
    def aspects(self) -> Sequence[str]:
        """The names of the aspects, which `--class` takes. Empty if the prediction is only one number."""
        return ()

    @property
    def main_aspect(self) -> int | None:
        """The index of the aspect that matters for every entry, or `None` if that follows each entry's answer."""
        return 0

    def choose_aspects(self, values: Array) -> Indices:
        """Give the index of the aspect that matters for each entry."""
        return values.argmax(1) if self.main_aspect is None else np.full(len(values), self.main_aspect)

    def measure(self, values: Array, actual: Array | None) -> Array:
        """Give `(entries, aspects)` from predictions. `actual` is given only for a target that follows from the
        inputs."""
        return as_rows(self.answers(values))

    def doubt(self, batch: Predictions) -> Array:
        """Rate how likely each entry's true value is to be a mistake, given a prediction that did not learn it."""
        return self.errors(batch)

    def describe_aspect(self, aspect: int) -> str:
        """Name what one column of `measure` holds, such as "probability of yes"."""
        return self.name


class HasPeers(Evaluator[T_co]):
    """An evaluator whose target scikit-learn's models can learn too, for `evaluate --baselines`."""

    @abstractmethod
    def fit_peer(
        self, family: PeerFamily, features: Any, actual: Array, weights: Array
    ) -> Callable[[Any], Array]:
        """Fit a model of `family` on `(samples, features)`. Give a function from features to this task's values."""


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


def describe_tunings(
    evaluators: Iterable[Evaluator[Task]], test: Mapping[str, EvaluationResult]
) -> list[str]:
    """Write a few sentences on each threshold that was chosen. `test` holds any results on test rows, by target."""
    users = select_threshold_users(evaluators)
    return [each.describe_tuning(test.get(each.name)) for each in users if each.tuned_statistics]


def select_single_answers(evaluators: Iterable[Evaluator[Task]]) -> dict[str, AnswersOnce[Task]]:
    """Pick, by target, the evaluators that give one answer for each sample."""
    return {
        each.name: each
        for each in evaluators
        if isinstance(each, AnswersOnce) and not each.task.target.timeline
    }
