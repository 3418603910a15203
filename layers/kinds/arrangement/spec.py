"""Layers that move values without changing them."""

import math
from collections.abc import Sequence
from itertools import accumulate, combinations, product
from typing import TYPE_CHECKING, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from layers.base import Composite, Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node
from layers.options import OneOrMore
from layers.shapes import Shape, channel_axis, checked_axis, fixed

if TYPE_CHECKING:
    from layers.wiring import Site


class Reshape(Layer, kind="reshape"):
    """Give the values of a sample another shape, in row-major order."""

    examples = [({"shape": [6, -1]}, (3, 2, 4)), ({"shape": [1, 2, 2]}, (4,))]

    shape: OneOrMore[int] = Field(min_length=1)
    """The new shape, without the batch axis. One size may be -1, and is then inferred from the others."""

    @field_validator("shape")
    @classmethod
    def _one_free_size(cls, shape: list[int]) -> list[int]:
        if [size for size in shape if size < 1] not in ([], [-1]):
            raise ValueError("use positive sizes, and -1 for at most one of them")
        return shape

    def output_shape(self, x: Shape) -> Shape:
        total = math.prod(fixed(x))
        shape = tuple(total // -math.prod(self.shape) if size == -1 else size for size in self.shape)
        if math.prod(shape) != total:
            fix = "keep the number of values; shapes leave out the batch"
            raise InputError(f"cannot arrange {total} values as {self.shape}", fix=fix, key=("shape",))
        return shape

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.reshape(x, 1, *fixed(graph.shape))


class Flatten(Layer, kind="flatten"):
    """Turn a sample into a vector, in row-major order."""

    examples = [({}, (3, 2, 4)), ({}, (5,))]

    def output_shape(self, x: Shape) -> Shape:
        return (math.prod(fixed(x)),)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.reshape(x, 1, *fixed(graph.shape))


class Permute(Layer, kind="permute"):
    """Reorder the axes of a sample."""

    examples = [({"order": [1, 2, 0]}, (2, 3, 4)), ({"order": [1, 0]}, (1, 4))]

    order: list[NonNegativeInt]
    """For each axis of the output, the axis of the input that it comes from, as in torch."""

    def output_shape(self, x: Shape) -> Shape:
        if sorted(self.order) != list(range(len(x))):
            fix = f"list each of 0 to {len(x) - 1} once; axes leave out the batch"
            raise InputError(f"{self.order} is no order of its axes", fix=fix, key=("order",))
        return tuple(fixed(x)[axis] for axis in self.order)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.node("Transpose", x, perm=[0, *(axis + 1 for axis in self.order)])


def _axis(axis: int | None, shape: Shape) -> int:
    """The axis to join or cut along, which must have a fixed size."""
    axis = channel_axis(shape) if axis is None else checked_axis(axis, shape)
    fixed(shape[axis : axis + 1])
    return axis


class Concat(Layer, kind="concat"):
    """Concatenate the inputs along one axis, or place each at a given offset in the output."""

    arity = (1, math.inf)
    examples = [
        ({}, (2,), (3,)),
        ({}, (2, 3, 3), (1, 3, 3)),
        ({"axis": -1}, (2, 3, 1), (2, 3, 2)),
        ({}, (None, 2), (None, 3)),
        ({}, (None, 2), (1, 3)),
        ({"origins": [[1, 1], [0, 0], [1, 0]]}, (1, 2), (1, 3), (1, 1)),
    ]

    axis: int | None = None
    """The axis along which the inputs are joined. By default, the channels of images, or else the features."""
    origins: list[list[NonNegativeInt]] | None = None
    """In place of `axis`: the offset of each input in the output, with one number per axis. The inputs must fill the
    output without overlapping.
    """

    @model_validator(mode="after")
    def _axis_or_origins(self) -> Self:
        if self.axis is not None and self.origins is not None:
            raise InputError("has both `axis` and `origins`", fix="keep one of them", key=("axis",))
        return self

    def joined_axis(self, x: Shape) -> int:
        return _axis(self.axis, x)

    def for_members(self, count: int) -> Layer | None:
        return MemberConcat(members=count) if self.origins is None and self.axis in (None, -1) else None

    def output_shape(self, *inputs: Shape) -> Shape:
        if self.origins is not None:
            return _tiled_shape(self.origins, [fixed(shape) for shape in inputs])
        if any(shape[0] is None for shape in inputs):  # a single step is repeated along a ragged sequence
            inputs = tuple((None, *shape[1:]) if shape[0] == 1 else shape for shape in inputs)
        axis = self.joined_axis(inputs[0])
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in inputs}) > 1:
            fix = f"make them equal on every axis but {axis}, for example by pooling, resizing or flattening"
            raise InputError("its inputs do not fit together", fix=fix)
        total = sum(fixed(shape[axis : axis + 1])[0] for shape in inputs)
        return (*inputs[0][:axis], total, *inputs[0][axis + 1 :])

    def to_onnx(self, graph: OnnxBuilder, *inputs: str) -> str:
        if self.origins is None:
            return graph.node("Concat", *_stretched(graph, inputs), axis=1 + self.joined_axis(graph.shape))
        cells = [
            cell
            for origin, shape in zip(self.origins, graph.input_shapes, strict=True)
            for cell in product(
                *(range(at, at + size) for at, size in zip(origin, fixed(shape), strict=True))
            )
        ]
        end_to_end = graph.node("Concat", *(graph.node("Flatten", x) for x in inputs), axis=1)
        row_major = graph.node("Gather", end_to_end, sorted(range(len(cells)), key=cells.__getitem__), axis=1)
        return graph.reshape(row_major, 1, *fixed(graph.shape))


class MemberConcat(Concat):
    """A `concat` inside an ensemble, which joins the inputs' features separately for each member."""

    members: int

    def to_onnx(self, graph: OnnxBuilder, *inputs: str) -> str:
        leading = len(graph.shape)
        parts = (graph.reshape(x, leading, self.members, -1) for x in _stretched(graph, inputs))
        return graph.reshape(graph.node("Concat", *parts, axis=-1), leading, -1)


def _stretched(graph: OnnxBuilder, inputs: Sequence[str]) -> Sequence[str]:
    """Repeat each one-step input along time, to match the inputs of varying length if there are any."""
    ragged = [x for x, shape in zip(inputs, graph.input_shapes, strict=True) if shape[0] is None]
    if not ragged:
        return inputs
    steps = graph.node("Concat", graph.size(ragged[0], 1), [1], axis=0)
    return [x if x in ragged else graph.node("Expand", x, steps) for x in inputs]


def _tiled_shape(origins: list[list[int]], shapes: list[tuple[int, ...]]) -> Shape:
    if len(origins) != len(shapes) or len({len(each) for each in [*origins, *shapes]}) > 1:
        fix = "give one origin per input, with one offset per axis"
        raise InputError("`origins` does not match its inputs", fix=fix, key=("origins",))
    tiles = [
        [range(start, start + size) for start, size in zip(origin, shape, strict=True)]
        for origin, shape in zip(origins, shapes, strict=True)
    ]
    box = tuple(max(span.stop for span in spans) for spans in zip(*tiles, strict=True))
    overlap = any(
        all(a.start < b.stop and b.start < a.stop for a, b in zip(one, other, strict=True))
        for one, other in combinations(tiles, 2)
    )
    if overlap or sum(map(math.prod, shapes)) != math.prod(box):
        problem = "its inputs overlap" if overlap else f"its inputs leave a gap in {box}"
        raise InputError(problem, fix="choose `origins` at which they meet exactly", key=("origins",))
    return box


class Slice(Layer):
    """One part of a `split`: a view of its input."""

    type_name = "split"

    origin: list[int]
    extent: list[int | None]

    def output_shape(self, x: Shape) -> Shape:
        inside = len(self.origin) == len(self.extent) == len(x) and all(
            size is None if whole is None else size is not None and start + size <= whole
            for start, size, whole in zip(self.origin, self.extent, x, strict=True)
        )
        if not inside:
            fix = "keep each part inside the input, with one number per axis"
            raise InputError(f"the part {self.extent} at {self.origin} does not fit", fix=fix)
        return tuple(self.extent)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        spans = enumerate(zip(self.origin, self.extent, strict=True), 1)
        cuts = [(start, start + size, axis) for axis, (start, size) in spans if size is not None]
        return graph.node("Slice", x, *zip(*cuts, strict=True))


class Splitter(Composite, kind="split"):
    """Split the input into parts, without copying it. Read a part as `from: NAME.0`, `from: NAME.1`, and so on."""

    examples = [
        ({"sizes": [1, 3]}, (4, 2, 2)),
        ({"sizes": [2, 1]}, (None, 3)),
        ({"origins": [[0, 0], [1, 1]], "shapes": [[2, 2], [2, 3]]}, (3, 4)),
    ]

    axis: int | None = None
    """The axis that `sizes` cuts. By default the channels of images, or else the features."""
    sizes: list[PositiveInt] | None = Field(default=None, min_length=1)
    """The size of each part. They must add up to the whole axis."""
    origins: list[list[NonNegativeInt]] | None = Field(default=None, min_length=1)
    """In place of `sizes`: where each part starts. Parts may overlap or leave gaps."""
    shapes: list[list[PositiveInt]] | None = None
    """With `origins`: the shape of each part."""

    @model_validator(mode="after")
    def _sizes_or_origins(self) -> Self:
        by_sizes = self.sizes is not None and self.origins is None and self.shapes is None
        paired = self.origins is not None and len(self.origins) == len(self.shapes or ())
        if not by_sizes and not (paired and self.sizes is None and self.axis is None):
            raise InputError(
                "does not say where to cut", fix="give `sizes`, or as many `origins` as `shapes`"
            )
        return self

    def place(self, site: "Site", *sources: Node) -> Node:
        (source,) = sources
        parts = [site.add(part, source, part=str(i)) for i, part in enumerate(self._slices(source.shape))]
        return parts[-1]

    def _slices(self, x: Shape) -> list[Slice]:
        if self.sizes is None:
            views = zip(self.origins or (), self.shapes or (), strict=True)
            return [Slice(origin=origin, extent=[*shape]) for origin, shape in views]
        axis = _axis(self.axis, x)
        if sum(self.sizes) != x[axis]:
            fix = f"make them add up to {x[axis]}"
            raise InputError(f"`sizes` add up to {sum(self.sizes)}", fix=fix, key=("sizes",))
        return [
            Slice(
                origin=[start if i == axis else 0 for i in range(len(x))],
                extent=[*x[:axis], size, *x[axis + 1 :]],
            )
            for start, size in zip(accumulate(self.sizes, initial=0), self.sizes, strict=False)
        ]
