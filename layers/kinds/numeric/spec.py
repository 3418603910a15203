"""Embeddings of numeric columns, which let a network learn a nonlinear response to each column."""

import math
from typing import TYPE_CHECKING, Self

from pydantic import PositiveFloat, PositiveInt

from layers.base import Layer, Normal, Param
from layers.export.builder import Array, OnnxBuilder
from layers.graph import Node
from layers.kinds.dense.spec import Dense
from layers.shapes import Shape, feature_count

if TYPE_CHECKING:
    from layers.wiring import Site


class NumberEmbedding(Layer):
    """The base of layers that turn each numeric column into a vector. The vectors are concatenated in column order."""

    size: PositiveInt | None = None
    """If set, project each column's vector to this many features, with separate weights for each column. The projection
    is a dense layer called `NAME.mixed`.
    """

    def place(self, site: "Site", *sources: Node) -> Node:
        node = site.add(self, *sources)
        if self.size is None:
            return node
        columns = feature_count(sources[0].shape)
        return site.add(Dense(units=columns * self.size, groups=columns), node, part="mixed")

    def for_members(self, count: int) -> Self:
        return self


class PiecewiseLinear(NumberEmbedding, kind="piecewise_linear"):
    """Encode each number as one feature per bin: 0 below the bin, 1 above it, and rising linearly within it.

    The bin edges are quantiles of the training data. A repeated value counts for at most one bin, so a column that is
    mostly zeros still has bins for its other values. Values beyond the training range saturate. After Gorishniy,
    Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep Learning" (2022).
    """

    examples = [({"bins": 3}, (4,)), ({"bins": 4, "size": 2}, (None, 2))]

    bins: PositiveInt = 16
    """Bins for each column."""

    def output_shape(self, x: Shape) -> Shape:
        return (*x[:-1], feature_count(x) * self.bins)

    def params(self, x: Shape) -> dict[str, Param]:
        shape = (feature_count(x), self.bins)
        return {"start": Param(shape, 0.0, "precomputed"), "slope": Param(shape, 1.0, "precomputed")}

    def to_onnx(self, graph: OnnxBuilder, x: str, start: Array, slope: Array) -> str:
        lines = graph.node("Mul", graph.node("Sub", graph.node("Unsqueeze", x, [-1]), start), slope)
        return graph.reshape(graph.node("Clip", lines, 0.0, 1.0), len(graph.shape), start.size)


class Periodic(NumberEmbedding, kind="periodic"):
    """Encode each number `x` as `sin(2 pi f x)` and then `cos(2 pi f x)`, for several learnt frequencies `f`."""

    examples = [({"frequencies": 3}, (4,)), ({"frequencies": 2, "size": 3}, (None, 2))]

    frequencies: PositiveInt = 16
    """Frequencies for each column."""
    scale: PositiveFloat = 0.3
    """The standard deviation of the initial frequencies. Larger values resolve finer detail, and overfit sooner."""

    def output_shape(self, x: Shape) -> Shape:
        return (*x[:-1], feature_count(x) * 2 * self.frequencies)

    def params(self, x: Shape) -> dict[str, Param]:
        return {"frequency": Param((feature_count(x), self.frequencies), Normal(self.scale))}

    def to_onnx(self, graph: OnnxBuilder, x: str, frequency: Array) -> str:
        angles = graph.node("Mul", graph.node("Unsqueeze", x, [-1]), math.tau * frequency)
        waves = graph.node("Concat", graph.node("Sin", angles), graph.node("Cos", angles), axis=-1)
        return graph.reshape(waves, len(graph.shape), 2 * frequency.size)
