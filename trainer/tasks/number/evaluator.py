from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from layers.errors import InputError
from layers.tasks.number.spec import Regression
from trainer.data.rows import Array, Ragged, Samples, Split, first_true, sample_of, values_of
from trainer.figures.blocks import Block
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Metric, Predictions, as_rows
from trainer.scores.regression import MeanAbsoluteError, RootMeanSquaredError, RSquared
from trainer.tasks.evaluator_abilities import AnswersOnce, HasPeers, Suggestion, SuggestsOptions
from trainer.tasks.number.report import draw_regression_blocks
from trainer.tasks.number.skew import suits_logarithm, suits_tweedie
from trainer.tasks.peers import PeerFamily
from trainer.tasks.result import EvaluationResult

R = TypeVar("R", bound=Regression)


class NegativeTarget(NamedTuple):
    value: float
    place: str


class RegressionEvaluator(SuggestsOptions[R], AnswersOnce[R], HasPeers[R], of=Regression):
    """Scores and shows a target that is a number, in the user's units."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [RootMeanSquaredError(), MeanAbsoluteError(), RSquared()]

    def check(self, split: Split) -> None:
        if self.task.transform == "log" and (negative := self.first_negative(split)):
            problem = f"`{self.name}` is {negative.value:g}, and `transform: log` takes no negative target"
            fix = "correct it, or remove `transform` from the head"
            raise InputError(problem, fix=fix, place=negative.place)

    def suggest_options(self, splits: Mapping[str, Split]) -> list[Suggestion]:
        task = self.task
        if task.transform or not task.takes_transform or task.target.shape:
            return []
        values = values_of(splits["train"].target(self.name))
        if any(map(self.first_negative, splits.values())):
            return []
        if suits_logarithm(values):
            return [Suggestion("transform", "log", f"`{self.name}` is positive and has a long tail")]
        if task.loss.type == "mse" and not task.loss.own and suits_tweedie(values):
            return [Suggestion("loss", "tweedie", f"`{self.name}` is often 0 and has a long tail")]
        return []

    def fit_peer(
        self, family: PeerFamily, features: Any, actual: Array, weights: Array
    ) -> Callable[[Any], Array]:
        is_log = self.task.transform == "log"
        models = self.fit_peers(family, features, np.log1p(actual) if is_log else actual, weights)

        def predict(features: Any) -> Array:
            values = np.column_stack([model.predict(features) for model in models])
            values = np.expm1(values).clip(min=0) if is_log else values
            return values if actual.ndim > 1 or len(models) > 1 else values[:, 0]

        return predict

    def fit_peers(self, family: PeerFamily, features: Any, actual: Array, weights: Array) -> list[Any]:
        """Fit a scikit-learn regressor for each of the values that are predicted for a sample."""
        return [family.fit_regressor(features, column, weights) for column in as_rows(actual).T]

    def first_negative(self, split: Split) -> NegativeTarget | None:
        """Find the first target below zero in a split, with its place in the user's file."""
        target = split.target(self.name)
        lowest = as_rows(values_of(target)).min(1)
        if (entry := first_true(lowest < 0)) is None:
            return None
        row = split.rows[sample_of(entry, target.lengths) if isinstance(target, Ragged) else entry]
        return NegativeTarget(float(lowest[entry]), split.samples.place(int(row)))

    def rounding_scale(self, values: Array, samples: Samples) -> Array:
        """Give the target's standard deviation, or each prediction's distance from the mean if that is larger."""
        mean, deviation = self.statistics["mean"], self.statistics["deviation"]
        if self.task.transform == "log":
            return super().rounding_scale(values, samples) * np.maximum(deviation, 1)
        return np.asarray(np.maximum(np.where(deviation > 0, deviation, 1), np.abs(values - mean)))

    def loss_definition(self) -> Hashable:
        """Include the training targets' standard deviation, since the loss is measured in that unit."""
        return super().loss_definition(), tuple(f"{each:.3g}" for each in self.statistics["deviation"].flat)

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        return super().actual_text(actual, labels) if actual.ndim else format_number(float(actual))

    def baseline_text(self, values: Array) -> str:
        scale = " on the logarithmic scale" if self.task.transform else ""
        return f"the training mean{scale}, {self.predicted_text(values)}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        return {"actual": batch.actual, "predicted": batch.answers}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return draw_regression_blocks(result.detail("actual"), result.detail("predicted"))
