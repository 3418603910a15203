from collections.abc import Sequence
from functools import cached_property

from layers.base import Param
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import OnnxOutput
from layers.tasks.loss import Loss
from layers.tasks.number.spec import Regression
from layers.tasks.quantiles.settings import QuantileOptions

MEDIAN = 0.5


class WithLevels:
    """For a task that predicts quantiles. The median is always one of them."""

    loss: Loss

    @cached_property
    def levels(self) -> list[float]:
        return sorted({*QuantileOptions.of(self.loss).levels, MEDIAN})

    @property
    def median_index(self) -> int:
        return self.levels.index(MEDIAN)


class QuantileRegression(WithLevels, Regression, name="quantiles", learns="number"):
    """Several quantiles of one number. Predictions are sorted, so that they never cross."""

    losses = {"quantile": ("levels",)}
    onnx_outputs = ("quantiles", "value")

    @property
    def width(self) -> int:
        return len(self.levels)

    def statistics(self) -> dict[str, Param]:
        """`marginal` holds the quantiles of the standardised training targets, and `stretch` the factor on each
        quantile's distance from the median."""
        return super().statistics() | {
            "marginal": Param((self.width,), 0.0, "precomputed"),
            "stretch": Param((self.width,), 1.0, "precomputed"),
        }

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        stretched = stretched_in_onnx(graph, y, statistics["stretch"], self.median_index)
        quantiles = self.in_own_units(graph, stretched, **statistics)
        median = graph.node("Gather", quantiles, self.median_index, axis=-1)
        meaning = f"the quantiles at {', '.join(map(str, self.levels))}, in the target's own units"
        return [
            OnnxOutput(quantiles, "float64", [self.width], meaning),
            OnnxOutput(median, "float64", [], "the median"),
        ]


def stretched_in_onnx(graph: OnnxBuilder, y: str, stretch: Array, median_index: int) -> str:
    """The quantiles along the last axis in rising order, with their distances from the median times `stretch`."""

    def rising(values: str) -> str:
        return graph.node("TopK", values, [len(stretch)], largest=0)

    y = rising(y)
    middle = graph.node("Gather", y, [median_index], axis=-1)
    return rising(graph.node("Add", middle, graph.node("Mul", graph.node("Sub", y, middle), stretch)))
