from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from layers.base import Param
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import OnnxOutput, Task
from layers.tasks.number.spec import Regression
from layers.tasks.quantiles.settings import QuantileOptions

MEDIAN = 0.5


class QuantileTask(Task):
    """What all tasks that predict quantiles share. The quantiles lie along the last axis, and include the median."""

    losses: ClassVar[Mapping[str, Sequence[str]]] = {"quantile": ("levels",)}
    onnx_outputs: ClassVar[Sequence[str]] = ("quantiles", "value")

    @cached_property
    def levels(self) -> list[float]:
        """The levels of the quantiles, in rising order."""
        return sorted({*QuantileOptions.of(self.loss).levels, MEDIAN})

    @property
    def median_index(self) -> int:
        return self.levels.index(MEDIAN)

    @property
    def levels_text(self) -> str:
        return ", ".join(map(str, self.levels))

    @property
    def stretch_param(self) -> Param:
        """The statistic `stretch`: a factor on each quantile's distance from the median, tuned on held-out rows."""
        return Param((len(self.levels),), 1.0, "precomputed")

    def stretch_in_onnx(self, graph: OnnxBuilder, quantiles: str, factors: Array) -> str:
        """Sort the quantiles, multiply their distances from the median by `factors`, and sort them again."""

        def sort(values: str) -> str:
            return graph.node("TopK", values, [len(factors)], largest=0)

        quantiles = sort(quantiles)
        median = graph.node("Gather", quantiles, [self.median_index], axis=-1)
        distances = graph.node("Mul", graph.node("Sub", quantiles, median), factors)
        return sort(graph.node("Add", median, distances))


class QuantileRegression(QuantileTask, Regression, name="quantiles", learns="number"):
    """The task of predicting several quantiles of one number. Predictions are sorted, so that they never cross."""

    @property
    def width(self) -> int:
        return len(self.levels)

    def statistics(self) -> dict[str, Param]:
        """Add the statistics `marginal`, the quantiles of the standardised training targets, and `stretch`."""
        marginal = Param((self.width,), 0.0, "precomputed")
        return super().statistics() | {"marginal": marginal, "stretch": self.stretch_param}

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        stretched = self.stretch_in_onnx(graph, y, statistics["stretch"])
        quantiles = self.in_own_units(graph, stretched, **statistics)
        meaning = f"the quantiles at {self.levels_text}, in the target's own units"
        return [
            OnnxOutput(quantiles, "float64", [self.width], meaning),
            *self.derive_in_onnx(graph, quantiles),
        ]

    def derive_in_onnx(self, graph: OnnxBuilder, predictions: str, **_: Array) -> Sequence[OnnxOutput]:
        median = graph.node("Gather", predictions, self.median_index, axis=-1)
        return [OnnxOutput(median, "float64", [], "the median")]
