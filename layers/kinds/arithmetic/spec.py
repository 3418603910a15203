"""Layers that combine their inputs value by value."""

import math
from functools import partial, reduce

from layers.base import Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape


class Broadcasting(Layer):
    arity = (2, math.inf)
    elementwise = True
    overwritable = True
    examples = [
        ({}, (4,), (4,)),
        ({}, (3, 1, 4), (1, 2, 4), (3, 2, 4)),
        ({}, (None, 3), (None, 1)),
        ({}, (1, 3), (None, 3)),
    ]

    def output_shape(self, *inputs: Shape) -> Shape:
        if len({len(shape) for shape in inputs}) > 1:
            raise InputError(
                "its inputs differ in rank", fix="give them the same number of axes with `reshape`"
            )
        stretched = [set(sizes) - {1} or {1} for sizes in zip(*inputs, strict=True)]
        if any(len(sizes) > 1 for sizes in stretched):
            raise InputError("its inputs do not fit together", fix="on each axis, make the sizes equal or 1")
        return tuple(sizes.pop() for sizes in stretched)


class Add(Broadcasting, kind="add"):
    """Sum the inputs. They must have the same number of axes; an axis of size 1 is broadcast."""

    def to_onnx(self, graph: OnnxBuilder, *inputs: str) -> str:
        return reduce(partial(graph.node, "Add"), inputs)


class Subtract(Broadcasting, kind="subtract"):
    """Subtract the second input from the first. Both need the same number of axes; an axis of size 1 is broadcast."""

    arity = (2, 2)
    examples = [example for example in Broadcasting.examples if len(example[1:]) == 2]

    def to_onnx(self, graph: OnnxBuilder, first: str, second: str) -> str:
        return graph.node("Sub", first, second)


class Multiply(Broadcasting, kind="multiply"):
    """Multiply the inputs elementwise. They must have the same number of axes; an axis of size 1 is broadcast."""

    def to_onnx(self, graph: OnnxBuilder, *inputs: str) -> str:
        return reduce(partial(graph.node, "Mul"), inputs)
