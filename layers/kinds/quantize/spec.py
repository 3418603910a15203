from typing import Literal, Self

from pydantic import model_validator

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape

TOP_CODE = 255
TRACKING_RATE = 0.01


class FakeQuantize(Layer, kind="fake_quantize"):
    """Round each value to one of 256 levels, so that the network learns to tolerate 8-bit quantisation.

    With `scale = (max - min) / 255` and `zero = trunc(-min / scale)`, the code is `round(x / scale) + zero`, clamped to
    0..255, with ties rounded away from zero. If `min` or `max` is not given, it starts at the extreme of the training
    data, and then follows the training batches as a moving average with a rate of 0.01.
    """

    elementwise = True
    examples = [
        ({"min": -1, "max": 1.5}, (8,)),
        ({"min": -6, "max": 6, "emit": "codes"}, (2, 2, 3)),
        ({}, (None, 3)),
    ]

    min: float | None = None
    """The value of code 0."""
    max: float | None = None
    """The value of code 255."""
    emit: Literal["values", "codes"] = "values"
    """What the layer outputs. `values` gives `(code - zero) * scale`, and passes the gradient through between `min` and
    `max`. `codes` gives the codes themselves, and passes no gradient.
    """

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise InputError(
                f"`min` is not below `max` ({self.max})", fix="swap or change them", key=("min",)
            )
        return self

    def output_shape(self, x: Shape) -> Shape:
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        starts = {"min": -6.0, "max": 6.0}
        return {
            name: Param((), start, "precomputed")
            for name, start in starts.items()
            if getattr(self, name) is None
        }

    def for_members(self, count: int) -> Self | None:
        return None if self.params(()) else self

    def grid(self, **found: float) -> tuple[float, int]:
        """Return the quantisation scale and zero point. `found` supplies `min` or `max` where the options do not.

        >>> FakeQuantize(min=-100.0).grid(max=155.0)
        (1.0, 100)
        """
        low, high = (found.get(name, getattr(self, name)) for name in ("min", "max"))
        width = high - low if high > low else 1e-8
        return width / TOP_CODE, int(round(-low * TOP_CODE / width, 9))  # 254.999... stands for 255

    def to_onnx(self, graph: OnnxBuilder, x: str, **bounds: Array) -> str:
        """Export the rounding as explicit operators, since ONNX's own quantisation rounds ties to even.

        An int8 graph instead clips the values and records their scale and zero point, and leaves the rounding to ONNX.
        """
        scale, zero = self.grid(**{name: float(bound) for name, bound in bounds.items()})
        if graph.int8 and self.emit == "values" and 0 <= zero <= TOP_CODE:
            y = graph.node("Clip", x, -zero * scale, (TOP_CODE - zero) * scale)
            graph.grids[y] = scale, zero
            return y
        levels = graph.node("Clip", graph.node("Div", x, scale), float(-zero), float(TOP_CODE - zero))
        sizes = graph.node("Floor", graph.node("Add", graph.node("Abs", levels), 0.5))
        rounded = graph.node("Mul", graph.node("Sign", levels), sizes)
        return (
            graph.node("Add", rounded, float(zero))
            if self.emit == "codes"
            else graph.node("Mul", rounded, scale)
        )
