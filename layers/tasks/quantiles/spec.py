from collections.abc import Sequence

from layers.base import Param
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import OnnxOutput
from layers.tasks.number.spec import Regression

MEDIAN = 0.5


class QuantileRegression(Regression, name="quantiles", learns="number"):
    """Several quantiles of one number. Predictions are sorted, so that they never cross."""

    losses = {"quantile": ("levels",)}
    onnx_outputs = ("quantiles", "value")

    @property
    def levels(self) -> list[float]:
        return sorted({*self.loss.levels, MEDIAN})

    @property
    def width(self) -> int:
        return len(self.levels)

    def statistics(self) -> dict[str, Param]:
        """`marginal` holds the quantiles of the standardised training targets."""
        return super().statistics() | {"marginal": Param((self.width,), 0.0, "precomputed")}

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        rising = graph.node("TopK", y, [self.width], largest=0)
        quantiles = self.in_own_units(graph, rising, **statistics)
        median = graph.node("Gather", quantiles, self.levels.index(MEDIAN), axis=-1)
        meaning = f"the quantiles at {', '.join(map(str, self.levels))}, in the target's own units"
        return [
            OnnxOutput(quantiles, "float64", [self.width], meaning),
            OnnxOutput(median, "float64", [], "the median"),
        ]
