import math
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.shapes import Shape, sequence_shape
from layers.windows import Pair, padding_per_axis

if TYPE_CHECKING:
    from layers.wiring import Site


class ColumnConv2d(Layer, kind="column_conv2d"):
    """Slide filters over a picture of any width, such as a line of print or a spectrogram, whose columns are the steps.

    A step's features are its rows, one after another, each with all its channels. The padding is `same`, at each
    picture's own edges. The weight is `(filters, channels, height, width)`.
    """

    examples = [
        ({"filters": 2}, (None, 4)),
        ({"filters": 3, "channels": 2, "kernel": [2, 4], "stride": [2, 3], "bias": False}, (None, 6)),
        ({"filters": 2, "stride": 2}, (5, 3)),
    ]

    filters: PositiveInt
    """The number of output channels."""
    kernel: Pair = [3, 3]
    """The filter's height and width."""
    stride: Pair = [1, 1]
    """The step between windows, down the rows and along the steps."""
    channels: PositiveInt | None = None
    """The channels of the input. By default the filters of the `column_conv2d` before this one, or else 1."""
    bias: bool = True
    """Add a learnt offset. It has no use right before `batch_norm`."""

    def place(self, site: "Site", *sources: Node) -> Node:
        (earlier,) = sources
        while earlier.layer.keeps_features:
            earlier = site.draft.nodes[earlier.sources[0]]
        found = earlier.layer.filters if isinstance(earlier.layer, ColumnConv2d) else 1
        return site.add(self.clone(channels=self.channels or found), *sources)

    @property
    def sides(self) -> list[tuple[int, int]]:
        return padding_per_axis("same", self.kernel)

    def output_shape(self, x: Shape) -> Shape:
        time, features = sequence_shape(x)
        rows, rest = divmod(features, self.channels or 1)
        if rest:
            problem = f"cannot part {features} features into rows of {self.channels} channels"
            raise InputError(problem, fix="choose `channels` that divides them", key=("channels",))
        return time and math.ceil(time / self.stride[1]), math.ceil(rows / self.stride[0]) * self.filters

    def params(self, x: Shape) -> dict[str, Param]:
        shape = (self.filters, self.channels or 1, *self.kernel)
        init = Uniform.for_fan_in(math.prod(shape[1:]))
        return {"weight": Param(shape, init)} | ({"bias": Param((self.filters,), init)} if self.bias else {})

    def spans_time(self, x: Shape) -> bool:
        return True

    def looks_ahead(self, x: Shape) -> bool:
        return self.kernel[1] > 1

    def length_rule(self) -> tuple[int, int]:
        return -1, self.stride[1]

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: "Array | None" = None) -> str:
        (top, bottom), (left, right) = self.sides
        columns = graph.reshape(graph.fill_gaps(x), 2, -1, weight.shape[1])
        picture = graph.node("Transpose", columns, perm=[0, 3, 2, 1])
        y = graph.node("Conv", picture, weight, bias, strides=self.stride, pads=[top, left, bottom, right])
        return graph.reshape(graph.node("Transpose", y, perm=[0, 3, 2, 1]), 2, -1)
