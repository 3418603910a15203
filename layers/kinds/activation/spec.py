"""Elementwise activation functions, and the softmax."""

import math
from typing import Any, Literal, Self, get_args

from pydantic import model_validator

from layers.base import Layer
from layers.errors import InputError
from layers.export.builder import LOWEST, OnnxBuilder
from layers.shapes import Shape, checked_axis

Function = Literal[
    "relu",
    "sigmoid",
    "tanh",
    "linear",
    "bounded_relu",
    "soft_relu",
    "leaky_relu",
    "abs",
    "sqrt",
    "square",
    "gelu",
    "silu",
]

DEFAULT_COEFFICIENTS = {
    "tanh": (1.0, 1.0),
    "linear": (1.0, 0.0),
    "bounded_relu": (6.0, 0.0),
    "leaky_relu": (0.01, 0.0),
}


class Activation(Layer, kind="activation"):
    """Apply a function to each value. A function's name also serves as a `type`.

    `tanh` is `a * tanh(b * x)`, `linear` is `a * x + b`, `bounded_relu` is `min(a, max(b, x))`, `leaky_relu`
    is `a * x` below zero, and `soft_relu` is `ln(1 + exp(x))`. The others use neither `a` nor `b`.
    """

    elementwise = True
    examples = [
        *(({"function": function}, (2, 3, 3)) for function in get_args(Function)),
        ({"function": "tanh", "a": 1.5, "b": 0.5}, (None, 3)),
        ({"function": "linear", "a": -2, "b": 1}, (4,)),
        ({"function": "bounded_relu", "a": 0.5, "b": -0.5}, (4,)),
    ]

    function: Function = "relu"
    """The activation function to apply."""
    a: float | None = None
    """The coefficient `a` in the function's formula. By default 6 for `bounded_relu`, 0.01 for `leaky_relu`, and
    otherwise 1.
    """
    b: float | None = None
    """The coefficient `b` in the function's formula. By default 1 for `tanh`, and otherwise 0."""

    @classmethod
    def shorthands(cls) -> dict[str, dict[str, Any]]:
        return {function: {"function": function} for function in get_args(Function)}

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        a, b = self.coefficients
        if self.function == "bounded_relu" and a <= b:
            raise InputError(
                f"the upper bound {a} is not above {b}", fix="make `a` larger than `b`", key=("a",)
            )
        return self

    @property
    def coefficients(self) -> tuple[float, float]:
        a, b = DEFAULT_COEFFICIENTS.get(self.function, (1.0, 0.0))
        return a if self.a is None else self.a, b if self.b is None else self.b

    @property
    def is_bounded(self) -> bool:
        return self.function not in ("linear", "leaky_relu")

    def output_shape(self, x: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        a, b = self.coefficients
        match self.function:
            case "tanh" if (a, b) != (1, 1):
                return graph.node("Mul", graph.node("Tanh", graph.node("Mul", x, b)), a)
            case "linear":
                return graph.node("Add", graph.node("Mul", x, a), b)
            case "bounded_relu":
                return graph.node("Clip", x, b, a)
            case "soft_relu":
                return graph.node("Softplus", x)
            case "leaky_relu":
                return graph.node("LeakyRelu", x, alpha=a)
            case "square":
                return graph.node("Mul", x, x)
            case "gelu":
                erf = graph.node("Erf", graph.node("Div", x, math.sqrt(2)))
                return graph.node("Mul", graph.node("Mul", x, graph.node("Add", erf, 1.0)), 0.5)
            case "silu":
                return graph.node("Mul", x, graph.node("Sigmoid", x))
            case namesake:
                return graph.node(namesake.capitalize(), x)


class Floor(Layer, kind="floor"):
    """Round each value towards minus infinity. The gradient is zero."""

    elementwise = True
    examples = [({}, (5,)), ({}, (None, 2))]

    def output_shape(self, x: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.node("Floor", x)


class Softmax(Layer, kind="softmax"):
    """`y = exp(beta * x) / sum(exp(beta * x))` along one axis. Along the time axis, padding is left out."""

    examples = [({}, (5,)), ({"beta": 2, "axis": 0}, (3, 2, 2)), ({}, (None, 3)), ({"axis": 0}, (None, 2))]

    beta: float = 1.0
    """The inverse temperature."""
    axis: int = -1
    """The axis that sums to one. On an image the channels are axis 0."""

    def output_shape(self, x: Shape) -> Shape:
        checked_axis(self.axis, x)
        return x

    def spans_time(self, x: Shape) -> bool:
        return x[self.axis] is None

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        scaled = graph.fill_gaps(graph.node("Mul", x, self.beta), LOWEST)
        return graph.node("Softmax", scaled, axis=1 + checked_axis(self.axis, graph.shape))
