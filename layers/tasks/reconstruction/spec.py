import math
from collections.abc import Sequence

from layers.base import Param
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, channel_count
from layers.tasks.base import OnnxOutput
from layers.tasks.number.spec import Regression

BOUND = 20.0
"""The loss clips targets to this many standard deviations from the mean, so that one outlier cannot dominate it."""


class Reconstruction(Regression, name="reconstruction"):
    """The task of giving back one of the network's own inputs, standardised for each feature or channel.

    Predictions stay in the standardised units.
    """

    noun = "a reconstruction of the input"
    other_type = None
    takes_transform = False
    onnx_outputs = ("value", "error")

    @property
    def width(self) -> int:
        return math.prod(self.target.shape)

    def output_shapes(self) -> list[Shape]:
        return [(self.width,), self.target.shape]

    def statistics(self) -> dict[str, Param]:
        shape = self.target.shape
        per_channel = (channel_count(shape), *[1] * (len(shape) - 1)) if len(shape) > 2 else shape[-1:]
        return {
            "mean": Param(per_channel, 0.0, "precomputed"),
            "deviation": Param(per_channel, 1.0, "precomputed"),
        }

    def to_onnx(self, graph: OnnxBuilder, y: str, *inputs: str, **statistics: Array) -> Sequence[OnnxOutput]:
        wanted = graph.node("Div", graph.node("Sub", *inputs, statistics["mean"]), statistics["deviation"])
        wanted, y = graph.reshape(wanted, 1, self.width), graph.reshape(y, 1, self.width)
        is_missing = graph.node("IsNaN", wanted)
        gaps = graph.node(
            "Where", is_missing, 0.0, graph.node("Sub", y, graph.node("Clip", wanted, -BOUND, BOUND))
        )
        squares = graph.node("ReduceSumSquare", gaps, axes=[1], keepdims=0)
        filled = graph.node(
            "ReduceSum", graph.cast(graph.node("Not", is_missing), "float32"), [1], keepdims=0
        )
        error = graph.node("Div", squares, graph.node("Max", filled, 1.0))
        return [
            OnnxOutput(
                y, "float32", [self.width], "the input as the network gives it back, standardised and flat"
            ),
            OnnxOutput(error, "float32", [], "the mean squared difference from the standardised input"),
        ]
