import math

from pydantic import PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, image_shape, sequence_shape
from layers.windows import Padding1d, Padding2d, Pair, padding_per_axis, window_count


def _weights(channels: int, filters: int, groups: int, kernel: list[int], bias: bool) -> dict[str, Param]:
    shape = (filters, channels // groups, *kernel)
    init = Uniform.for_fan_in(math.prod(shape[1:]))
    return {"weight": Param(shape, init)} | ({"bias": Param((filters,), init)} if bias else {})


def _check_groups(channels: int, filters: int, groups: int) -> None:
    if channels % groups or filters % groups:
        problem = f"cannot share {channels} channels and {filters} filters among {groups} groups"
        raise InputError(problem, fix="choose `groups` that divides both", key=("groups",))


class ImageConvolution(Layer):
    overwritable = True
    channels_last = True

    kernel: Pair = [3, 3]
    """The filter's height and width."""
    stride: Pair = [1, 1]
    """The step between windows."""
    padding: Padding2d = "same"
    """Zero padding around the input: `same`, a number, `[height, width]` or `[top, bottom, left, right]`."""
    dilation: Pair = [1, 1]
    """The spacing between the pixels that a filter reads. 1 reads adjacent pixels."""
    bias: bool = True
    """Add a learnt offset. It has no use right before `batch_norm`."""

    def filters_and_groups(self, channels: int) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilation, strict=True)]

    @property
    def sides(self) -> list[tuple[int, int]]:
        return padding_per_axis(self.padding, self.spans)

    def output_shape(self, x: Shape) -> Shape:
        channels, *sizes = image_shape(x)
        filters, groups = self.filters_and_groups(channels)
        _check_groups(channels, filters, groups)
        return (filters, *map(window_count, sizes, self.spans, self.stride, self.sides))

    def params(self, x: Shape) -> dict[str, Param]:
        channels = image_shape(x)[0]
        return _weights(channels, *self.filters_and_groups(channels), self.kernel, self.bias)

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: "Array | None" = None) -> str:
        _, groups = self.filters_and_groups(image_shape(*graph.input_shapes)[0])
        (top, bottom), (left, right) = self.sides
        window = {"strides": self.stride, "dilations": self.dilation, "pads": [top, left, bottom, right]}
        return graph.node("Conv", x, weight, bias, group=groups, **window)


class Conv2d(ImageConvolution, kind="conv2d"):
    """Slide filters over an image, without flipping them. The weight is `(filters, channels / groups, h, w)`."""

    examples = [
        ({"filters": 4}, (3, 5, 6)),
        (
            {"filters": 2, "kernel": [2, 3], "stride": [2, 1], "padding": [0, 1, 2, 0], "bias": False},
            (1, 6, 5),
        ),
        ({"filters": 6, "groups": 2, "dilation": 2, "stride": 2}, (4, 7, 6)),
        ({"filters": 3, "kernel": 1}, (2, 3, 3)),
    ]

    filters: PositiveInt
    """The number of output channels."""
    groups: PositiveInt = 1
    """Split the channels and the filters into this many groups, each convolved separately."""

    def filters_and_groups(self, channels: int) -> tuple[int, int]:
        return self.filters, self.groups


class DepthwiseConv2d(ImageConvolution, kind="depthwise_conv2d"):
    """Convolve each channel separately. Output channel `c * multiplier + m` is filter `m` of input channel `c`."""

    examples = [({}, (3, 4, 5)), ({"multiplier": 2, "kernel": 2, "stride": 2, "bias": False}, (3, 5, 4))]

    multiplier: PositiveInt = 1
    """Filters for each input channel."""

    def filters_and_groups(self, channels: int) -> tuple[int, int]:
        return channels * self.multiplier, channels


class ConvTranspose2d(Layer, kind="conv_transpose2d"):
    """Enlarge an image by a transposed convolution.

    Each input pixel adds a weighted copy of the filters to the output, and the copies are `stride` pixels apart. The
    weight is `(channels, filters, h, w)`, as in torch. A side of `n` pixels becomes `(n - 1) * stride + kernel`, less
    the padding.
    """

    overwritable = True
    channels_last = True
    examples = [
        ({"filters": 4}, (3, 3, 4)),
        ({"filters": 2, "kernel": 3, "bias": False}, (2, 3, 2)),
        ({"filters": 2, "kernel": 4}, (2, 2, 3)),
        ({"filters": 3, "kernel": [3, 2], "stride": [1, 3], "padding": [1, 0, 0, 1]}, (2, 4, 3)),
    ]

    filters: PositiveInt
    """The number of output channels."""
    kernel: Pair = [2, 2]
    """The filter's height and width."""
    stride: Pair = [2, 2]
    """The factor by which the image grows."""
    padding: Padding2d = "same"
    """The pixels cropped from the output's edges, in the same forms as `conv2d`'s padding. With `same`, the output is
    `stride` times the input's size.
    """
    bias: bool = True
    """Add a learnt offset. It has no use right before `batch_norm`."""

    @property
    def sides(self) -> list[tuple[int, int]]:
        overlaps = [size - step + 1 for size, step in zip(self.kernel, self.stride, strict=True)]
        return padding_per_axis(self.padding, overlaps)

    def output_shape(self, x: Shape) -> Shape:
        if min(map(min, self.sides)) < 0:
            problem = "a kernel smaller than the stride cannot fill the output"
            raise InputError(problem, fix="make `kernel` at least `stride`", key=("kernel",))
        axes = zip(image_shape(x)[1:], self.stride, self.kernel, self.sides, strict=True)
        sizes = [(size - 1) * step + span - sum(cut) for size, step, span, cut in axes]
        if min(sizes) < 1:
            raise InputError("the padding leaves nothing of the output", fix="use less", key=("padding",))
        return (self.filters, *sizes)

    def params(self, x: Shape) -> dict[str, Param]:
        init = Uniform.for_fan_in(self.filters * math.prod(self.kernel))
        weight = Param((image_shape(x)[0], self.filters, *self.kernel), init)
        return {"weight": weight} | ({"bias": Param((self.filters,), init)} if self.bias else {})

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: "Array | None" = None) -> str:
        (top, bottom), (left, right) = self.sides
        return graph.node(
            "ConvTranspose", x, weight, bias, strides=self.stride, pads=[top, left, bottom, right]
        )


class Conv1d(Layer, kind="conv1d"):
    """Slide filters along a sequence. The weight is `(filters, features / groups, kernel)`.

    Each sequence is padded at its own ends. One that is too short for a single window comes out empty.
    With `padding: causal` all the zeros come first, so that no step reads a later one.
    """

    examples = [
        ({"filters": 4}, (6, 3)),
        ({"filters": 4}, (None, 3)),
        ({"filters": 2, "kernel": 4, "stride": 2, "groups": 2, "bias": False}, (None, 4)),
        ({"filters": 3, "kernel": 2, "dilation": 2, "padding": [2, 0]}, (None, 2)),
        ({"filters": 3, "padding": 0}, (None, 2)),
        ({"filters": 2, "dilation": 2, "padding": "causal"}, (None, 3)),
        ({"filters": 2, "stride": 2, "padding": "causal"}, (5, 3)),
    ]

    filters: PositiveInt
    """The number of output features."""
    kernel: PositiveInt = 3
    """The length of each filter, in steps."""
    stride: PositiveInt = 1
    """The step between windows."""
    padding: Padding1d = "same"
    """Zero padding around the sequence, in steps: `same`, `causal`, a number or `[before, after]`."""
    dilation: PositiveInt = 1
    """The spacing between the steps that a filter reads. 1 reads adjacent steps."""
    groups: PositiveInt = 1
    """Split the features and the filters into this many groups, each convolved separately."""
    bias: bool = True
    """Add a learnt offset. It has no use right before `batch_norm`."""

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def sides(self) -> tuple[int, int]:
        return padding_per_axis(self.padding, [self.span])[0]

    def output_shape(self, x: Shape) -> Shape:
        time, features = sequence_shape(x)
        _check_groups(features, self.filters, self.groups)
        return time and window_count(time, self.span, self.stride, self.sides), self.filters

    def params(self, x: Shape) -> dict[str, Param]:
        return _weights(sequence_shape(x)[1], self.filters, self.groups, [self.kernel], self.bias)

    def spans_time(self, x: Shape) -> bool:
        return True

    def looks_ahead(self, x: Shape) -> bool:
        return self.sides[1] > 0

    def length_rule(self) -> tuple[int, int]:
        return sum(self.sides) - self.span, self.stride

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: "Array | None" = None) -> str:
        if graph.lengths is not None:
            x = graph.widened(graph.fill_gaps(x), self.span - sum(self.sides))
        window = {"strides": [self.stride], "dilations": [self.dilation], "pads": self.sides}
        y = graph.node(
            "Conv", graph.node("Transpose", x, perm=[0, 2, 1]), weight, bias, group=self.groups, **window
        )
        return graph.node("Transpose", y, perm=[0, 2, 1])
