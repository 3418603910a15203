from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from layers.base import Layer
from layers.errors import InputError
from layers.export.builder import LOWEST, OnnxBuilder
from layers.graph import Node
from layers.kinds.arrangement.spec import Concat
from layers.kinds.rnn.spec import Rnn
from layers.shapes import Shape, channel_count, feature_count, image_shape
from layers.windows import Padding2d, Pair, padding_per_axis, window_count

if TYPE_CHECKING:
    from layers.wiring import Site


class Pool2d(Layer, kind="pool2d"):
    """Reduce each window of each channel to its maximum, its average, or its root mean square (`l2`).

    Max pooling ignores the padding.
    """

    overwritable = True
    channels_last = True
    examples = [
        ({}, (2, 4, 5)),
        ({"window": 3, "stride": 2, "padding": 1, "rounding": "ceil"}, (2, 6, 5)),
        ({"window": [3, 2], "stride": 1, "padding": [2, 0, 0, 1]}, (1, 4, 4)),
        ({"kind": "average", "window": 3, "stride": 2, "padding": 1, "rounding": "ceil"}, (2, 6, 6)),
        ({"kind": "average", "padding": "same", "count_padding": True, "rounding": "ceil"}, (2, 4, 5)),
        ({"kind": "l2", "window": 3, "stride": 2, "padding": [1, 0, 0, 2]}, (2, 5, 5)),
    ]

    kind: Literal["max", "average", "l2"] = "max"
    """How a window is reduced."""
    window: Pair = [2, 2]
    """The window's height and width."""
    stride: Pair | None = None
    """The step between windows. By default the window's size."""
    padding: Padding2d = [0, 0, 0, 0]
    """Padding around the input: `same`, a number, `[height, width]` or `[top, bottom, left, right]`."""
    rounding: Literal["floor", "ceil"] = "floor"
    """How the output size is rounded. `ceil` keeps a last window that reaches past the edge."""
    count_padding: bool = False
    """Whether an average counts padding as zeros. The part of a window that reaches past the padding never counts."""

    @model_validator(mode="after")
    def _no_empty_window(self) -> Self:
        if any(max(sides) >= size for sides, size in zip(self.sides, self.window, strict=True)):
            raise InputError(
                "a window could hold only padding", fix="pad by less than `window`", key=("padding",)
            )
        return self

    @property
    def steps(self) -> list[int]:
        return self.stride or self.window

    @property
    def sides(self) -> list[tuple[int, int]]:
        return padding_per_axis(self.padding, self.window)

    def output_shape(self, x: Shape) -> Shape:
        channels, *sizes = image_shape(x)
        axes = zip(sizes, self.window, self.steps, self.sides, strict=True)
        return (channels, *(window_count(*axis, ceil=self.rounding == "ceil") for axis in axes))

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        """Export the pooling. `rounding: ceil` becomes extra padding, since runtimes disagree on `ceil_mode`."""
        sizes, counts = image_shape(*graph.input_shapes)[1:], image_shape(graph.shape)[1:]
        before, after = zip(*self.sides, strict=True)
        if self.count_padding and self.kind != "max":
            x = graph.node("Pad", x, [0, 0, *before, 0, 0, *after])
            sizes, before = (sizes[0] + sum(self.sides[0]), sizes[1] + sum(self.sides[1])), (0, 0)
        beyond = [
            max((counts[i] - 1) * self.steps[i] + self.window[i] - before[i] - sizes[i], 0) for i in (0, 1)
        ]
        windows = {"kernel_shape": self.window, "strides": self.steps, "pads": [*before, *beyond]}
        if self.kind == "l2":
            return graph.node("Sqrt", graph.node("AveragePool", graph.node("Mul", x, x), **windows))
        return graph.node("MaxPool" if self.kind == "max" else "AveragePool", x, **windows)


class GlobalPool(Layer, kind="global_pool"):
    """Reduce each channel of an image, or each feature of a sequence, to one value. Padding is ignored.

    After a bidirectional `rnn`, `last` gives each direction's final state. `first` takes the first step, such as a
    `class_token`. An empty sequence gives zeros.
    """

    channels_last = True
    examples = [
        ({}, (3, 2, 4)),
        ({"kind": "max"}, (3, 2, 4)),
        *(({"kind": kind}, (time, 3)) for kind in ("average", "max", "first", "last") for time in (4, None)),
    ]

    kind: Literal["average", "max", "first", "last"] = "average"
    """How the positions are reduced."""

    def output_shape(self, x: Shape) -> Shape:
        if len(x) not in (2, 3):
            raise InputError("needs an image or a sequence", fix="remove it, or move it before the `flatten`")
        if self.kind in ("first", "last") and len(x) == 3:
            raise InputError(f"an image has no {self.kind} step", fix="use `average` or `max`", key=("kind",))
        return (channel_count(x),)

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        if self.kind not in ("first", "last") or len(source.shape) != 2:
            return site.add(self, source)
        at_start = (
            [True] * feature_count(source.shape) if self.kind == "first" else _runs_backward(site, source)
        )
        return site.add(FinalState(kind=self.kind, backward=at_start), source)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        if graph.lengths is None:
            axes = [2, 3] if len(graph.input_shapes[0]) == 3 else [1]
            return graph.node("ReduceMax" if self.kind == "max" else "ReduceMean", x, axes=axes, keepdims=0)
        lengths = graph.node("Unsqueeze", graph.lengths, [1])
        if self.kind == "max":
            largest = graph.node("ReduceMax", graph.fill_gaps(x, LOWEST), axes=[1], keepdims=0)
            return graph.node("Where", graph.node("Equal", lengths, 0), 0.0, largest)
        total = graph.node("ReduceSum", graph.fill_gaps(x), [1], keepdims=0)
        return graph.node("Div", total, graph.cast(graph.node("Max", lengths, 1), "float32"))


class FinalState(GlobalPool):
    backward: list[bool]
    """For each feature, whether to read it at the first step and not the last, as for an RNN's backward direction."""

    def own_options(self) -> dict[str, object]:
        return {"kind": self.kind}

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        x = graph.fill_gaps(x)  # an empty sequence reads its padding
        if graph.lengths is None:
            last = graph.node("Gather", x, -1, axis=1)
        else:
            ends = graph.node("Unsqueeze", graph.node("Sub", graph.lengths, 1), [1])
            last = graph.node("GatherND", x, ends, batch_dims=1)
        return graph.node("Where", self.backward, graph.node("Gather", x, 0, axis=1), last)


def _runs_backward(site: "Site", node: Node) -> list[bool]:
    width, layer = feature_count(node.shape), node.layer
    if isinstance(layer, Rnn):
        return [layer.bidirectional and feature >= layer.hidden_size for feature in range(width)]
    sources = [site.draft.nodes[name] for name in node.sources]
    if isinstance(layer, Concat) and sum(source.shape[-1] or 0 for source in sources) == width:
        return [flag for source in sources for flag in _runs_backward(site, source)]
    if layer.keeps_features:  # the latest source of a residual sum is its branch, which has seen the others
        alike = [source for source in sources if source.shape == node.shape]
        if alike:
            return _runs_backward(
                site, max(alike, key=lambda source: list(site.draft.nodes).index(source.name))
            )
    return [False] * width
