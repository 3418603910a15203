"""Normalisations within one sample. They act across the channels of a pixel, or the features of a step."""

import math
from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, channel_axis, channel_count, image_shape


class LocalResponseNorm(Layer, kind="local_response_norm"):
    """`y = x / (k + alpha * S) ** beta`, where `S` sums the squares around each value.

    Unlike torch's, `alpha` is not divided by the size.
    """

    examples = [
        ({"alpha": 0.5}, (6, 2, 2)),
        ({"region": "within", "size": 2, "alpha": 0.3, "k": 2}, (2, 4, 3)),
    ]

    region: Literal["across", "within"] = "across"
    """Where the squares are summed: `across` neighbouring channels, or `within` a square patch of one channel."""
    size: PositiveInt = 5
    """The size of the neighbourhood, which reaches `size // 2` channels or pixels to each side."""
    alpha: NonNegativeFloat = 1e-4
    """The factor on the sum of squares."""
    beta: float = 0.75
    """The exponent of the denominator."""
    k: PositiveFloat = 1.0
    """The constant that is added to `alpha * S`."""

    def output_shape(self, x: Shape) -> Shape:
        return image_shape(x)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        """Export the layer with 3-D average pooling for the sums, since ONNX's `LRN` cannot do `region: within`."""
        reach = [self.size // 2, 0, 0] if self.region == "across" else [0, self.size // 2, self.size // 2]
        window = [2 * cells + 1 for cells in reach]
        volume = graph.node("Unsqueeze", graph.node("Mul", x, x), [1])
        means = graph.node("AveragePool", volume, kernel_shape=window, pads=2 * reach, count_include_pad=1)
        sums = graph.node("Mul", graph.node("Squeeze", means, [1]), self.alpha * math.prod(window))
        return graph.node("Div", x, graph.node("Pow", graph.node("Add", sums, self.k), self.beta))


class L2Norm(Layer, kind="l2_norm"):
    """`y = x / sqrt(max(sum(x ** 2), epsilon))`, summing over the channels or the features."""

    keeps_features = True
    examples = [({}, (4,)), ({"epsilon": 2}, (3, 2, 2)), ({}, (None, 3))]

    epsilon: PositiveFloat = 1e-12
    """A lower bound on the sum of squares, which prevents division by zero."""

    def output_shape(self, x: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        squares = graph.node("ReduceSumSquare", x, axes=[1 + channel_axis(graph.shape)])
        return graph.node("Div", x, graph.node("Sqrt", graph.node("Max", squares, self.epsilon)))


class LayerNorm(Layer, kind="layer_norm"):
    """`y = weight * (x - mean) / sqrt(variance + epsilon) + bias`, over the channels or the features."""

    keeps_features = True
    examples = [({}, (5,)), ({}, (3, 2, 2)), ({"epsilon": 0.1}, (None, 4)), ({"groups": 2}, (6,))]

    epsilon: PositiveFloat = 1e-5
    """Added to the variance."""
    groups: PositiveInt = 1
    """Split the features into this many groups, each normalised separately."""

    def output_shape(self, x: Shape) -> Shape:
        if channel_count(x) % self.groups:
            raise InputError(
                "cannot share its input equally", fix="choose `groups` that divides it", key=("groups",)
            )
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param((channel_count(x),), 1.0), "bias": Param((channel_count(x),), 0.0)}

    def for_members(self, count: int) -> Self:
        return self.clone(groups=self.groups * count)

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: Array) -> str:
        last, channels = len(graph.shape), 1 + channel_axis(graph.shape)
        swap = [{channels: last, last: channels}.get(axis, axis) for axis in range(last + 1)]
        run = len(weight) // self.groups
        runs = graph.reshape(graph.node("Transpose", x, perm=swap), last, self.groups, run)
        whitened = graph.node("LayerNormalization", runs, [1.0] * run, epsilon=self.epsilon)
        y = graph.node("Add", graph.node("Mul", graph.reshape(whitened, last, len(weight)), weight), bias)
        return graph.node("Transpose", y, perm=swap)
