"""Scoring, tuning and showing the predicted quantiles of a number."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from layers.tasks.quantiles.spec import QuantileRegression, QuantileTask
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.figures.formatting import format_number
from trainer.scores.metrics import MeanMetric, Metric, Predictions
from trainer.tasks.base import PredictionColumn
from trainer.tasks.evaluator_abilities import TunesStatistics, WeightedBatches
from trainer.tasks.number.evaluator import RegressionEvaluator
from trainer.tasks.peers import PeerFamily
from trainer.tasks.quantiles.calibration import choose_stretch
from trainer.tasks.result import EvaluationResult
from trainer.tasks.share_charts import draw_calibration

POINTS = 300

Q = TypeVar("Q", bound=QuantileTask)


class Pinball(MeanMetric, name="pinball", higher_is_better=False):
    """The pinball loss of predicted quantiles, in the target's units, averaged over the levels."""

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__()
        self.levels = np.array(levels)

    def definition(self) -> dict[str, object]:
        return {"quantiles": self.levels.tolist()}

    def values(self, batch: Predictions) -> Array:
        shortfall = batch.actual[..., None] - batch.values
        losses: Array = shortfall * (self.levels - (shortfall < 0))
        return losses


class Coverage(MeanMetric, name="coverage", higher_is_better=None):
    """The share of targets between the lowest quantile and the highest."""

    def values(self, batch: Predictions) -> Array:
        low, high = batch.values[..., 0], batch.values[..., -1]
        return np.where(np.isnan(low + batch.actual), np.nan, (low <= batch.actual) & (batch.actual <= high))


class PinballEvaluator(TunesStatistics[Q]):
    """What the evaluators of all tasks that predict quantiles share. The quantiles lie along the last axis."""

    tunes_on_training_rows = False

    @property
    def quantile_metrics(self) -> list[Metric]:
        """New metrics that score the quantiles themselves, and not only their median."""
        return [Pinball(self.task.levels), Coverage()]

    @property
    def outer_levels(self) -> tuple[str, str]:
        """The lowest level and the highest, as percentages such as `10%`."""
        return f"{_format_percent(self.task.levels[0])}%", f"{_format_percent(self.task.levels[-1])}%"

    def answers(self, values: Array) -> Array:
        return values[..., self.task.median_index]

    @property
    def tuned_statistics(self) -> Sequence[str]:
        return ["stretch"]

    def tune(self, batches: WeightedBatches) -> dict[str, Array]:
        parts = [
            (part.values, part.actual, weights[part.owners])
            for batch, weights in batches
            for part in self.observations(batch)
        ]
        values, actual, weights = map(np.concatenate, zip(*parts, strict=True))
        if self.task.transform == "log":
            values, actual = np.log1p(values), np.log1p(actual)
        median = self.answers(values)
        offsets = (values - median[:, None]) / self.statistics["stretch"]
        return {"stretch": choose_stretch(self.task.levels, offsets, actual - median, weights)}

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        quantiles = [
            PredictionColumn.of(f"{self.name}_q{_format_percent(level)}", values[..., index])
            for index, level in enumerate(self.task.levels)
        ]
        return [*super().columns(values, actual), *quantiles]


def _format_percent(level: float) -> str:
    return f"{100 * level:.6g}"


class QuantileEvaluator(
    PinballEvaluator[QuantileRegression], RegressionEvaluator[QuantileRegression], of=QuantileRegression
):
    """Scores and shows several quantiles of one number. The median is the answer."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [*self.quantile_metrics, *super().metrics(labels, samples)]

    def fit_peers(self, family: PeerFamily, features: Any, actual: Array, weights: Array) -> list[Any]:
        return [family.fit_quantile(features, actual, weights, level) for level in self.task.levels]

    def predicted_text(self, values: Array) -> str:
        return f"{super().predicted_text(values)} ({format_number(values[0])} to {format_number(values[-1])})"

    def baseline_text(self, values: Array) -> str:
        return f"the quantiles of the training targets, {self.predicted_text(values)}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        return super().details(batch) | {"quantiles": batch.values}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        actual, quantiles, weights = map(result.detail, ("actual", "quantiles", "entry_weights"))
        yield self._draw_intervals(actual, quantiles)
        shares = np.average(actual[:, None] <= quantiles, 0, weights)
        caption = "On the diagonal, each quantile can be taken at its word."
        yield draw_calibration(caption, ("level", "share of targets at or below"), self.task.levels, shares)
        yield from super().blocks(result)

    def _draw_intervals(self, actual: Array, quantiles: Array) -> Chart:
        shown = np.random.default_rng(0).permutation(len(actual))[:POINTS]
        median, actual, quantiles = self.answers(quantiles)[shown], actual[shown], quantiles[shown]
        low, high = self.outer_levels
        traces = [
            Trace("cloud", median, actual, "actual"),
            Trace("cloud", median, quantiles[:, 0], f"{low} quantile", 1),
            Trace("cloud", median, quantiles[:, -1], f"{high} quantile", 2),
        ]
        share = self.task.levels[-1] - self.task.levels[0]
        caption = f"For {len(shown):,} points. The truth should lie between the two quantiles for {share:.0%} of them."
        return Chart(
            "Intervals", caption, Axis.over("median", median), Axis.over(self.name, actual, quantiles), traces
        )
