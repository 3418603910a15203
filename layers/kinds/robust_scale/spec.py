from pydantic import PositiveFloat

from layers.base import Layer, Param
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, channel_count

FARTHEST = 1e30
"""Scaled values are first clipped to this magnitude, so that no later operation overflows."""


class RobustScale(Layer, kind="robust_scale"):
    """Scale each feature or channel so that outliers neither distort the scaling nor dominate a prediction.

    It computes `z = (x - center) * inv_spread`. The center is the training median, and the spread is estimated from the
    quartiles. `z` is unchanged within the training range, up to `reach` spreads from the center. Any excess `e` beyond
    those bounds shrinks smoothly to `e / (1 + |e| / margin)`.

    A missing value (NaN) gives 0, which stands for the median. A feature that is constant in training also gives 0.
    """

    keeps_features = True
    examples = [({}, (4,)), ({"reach": 1.0, "margin": 0.5}, (3, 2, 2)), ({}, (None, 3))]

    # Checkpoints of networks with scaled inputs rely on these two defaults.
    reach: PositiveFloat = 3.0
    """The distance from the median, in spreads, beyond which values are compressed."""
    margin: PositiveFloat = 1.0
    """The most, in spreads, by which a compressed value can exceed the uncompressed range."""

    def output_shape(self, x: Shape) -> Shape:
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        starts = {"center": 0.0, "inv_spread": 1.0, "low": -self.reach, "high": self.reach}
        return {name: Param((channel_count(x),), start, "precomputed") for name, start in starts.items()}

    def for_members(self, count: int) -> Layer:
        return self

    def to_onnx(self, graph: OnnxBuilder, x: str, **statistics: Array) -> str:
        pixels = [1] * (len(graph.shape) - 1) if len(graph.shape) > 2 else []
        center, inv_spread, low, high = (
            statistics[name].reshape(-1, *pixels) for name in ("center", "inv_spread", "low", "high")
        )
        z = graph.node("Mul", graph.node("Sub", x, center), inv_spread)
        z = graph.node("Clip", graph.node("Where", graph.node("IsNaN", z), 0.0, z), -FARTHEST, FARTHEST)
        inside = graph.node("Min", graph.node("Max", z, low), high)
        excess = graph.node("Softsign", graph.node("Div", graph.node("Sub", z, inside), self.margin))
        return graph.node("Add", inside, graph.node("Mul", excess, self.margin))
