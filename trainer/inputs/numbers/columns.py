"""A column of numbers or dates as features, in NumPy, ONNX and torch."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.options import Options
from trainer.data.rows import FLOAT32_MAX, MICROSECONDS_PER_DAY, Array, as_float64, first_true
from trainer.data.tally import Tally
from trainer.inputs.ports import CellReading, OnnxInputs, Port

if TYPE_CHECKING:
    from torch import Tensor

SECONDS_PER_DAY = 86_400
DATE_MEANING = "the seconds since 1970-01-01 00:00 UTC (a moment without a zone counts as UTC)"
BLURRED_BEYOND = 1e4
"""A column loses too much precision in float32 if its distance from 0 is over this many times its range.

The range then spans only about a thousand float32 values, or fewer.
"""
STRAY_BEYOND = 10
"""A value is a stray if it lies this many times the range of the middle 90% of the values outside that range."""
SAMPLED_ROWS = 10_000
FAR_SHARE = 0.5
"""A value counts as far outside the training range if it passes either end by more than this share of the range."""

Cycle = Literal["year", "week", "day"]
CYCLES: dict[Cycle, float] = {"year": 365.2425, "week": 7.0, "day": 1.0}
"""The length of each calendar cycle, in days."""


class NumberColumn(Options):
    """A number, or a date as days since 1970 with the sine and cosine of its place in some cycles.

    A missing value stays NaN, which scaling turns into the middle of the training values. A column that had gaps
    in training also gets a flag that marks them.
    """

    name: str
    is_date: bool
    origin: float
    """What is subtracted from each value in float64, so that a small spread around a large value survives float32."""
    cycles: list[Cycle]
    flags_missing: bool
    extremes: list[float] | None = None
    """The lowest and the highest training value. Later values far outside them are counted in a note."""

    @classmethod
    def fit(cls, values: pl.Series, scaling: str) -> Self:
        is_date = values.dtype.is_temporal()
        known = as_float64(values.drop_nulls() if values.has_nulls() else values)
        low, high = extremes = [float(known.min()), float(known.max())]
        if scaling == "robust" and is_date:
            low, high = _find_usual_range(known)
        cycles: list[Cycle] = []
        if is_date:
            cycles = ["year", "week"] if high - low >= CYCLES["year"] else ["week"]
            cycles += ["day"] if (known % 1).any() else []
        return cls(
            name=values.name,
            is_date=is_date,
            origin=low if is_date else find_origin(known, scaling),
            cycles=cycles,
            flags_missing=values.has_nulls(),
            extremes=extremes,
        )

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles) + self.flags_missing

    def treatment(self) -> str:
        parts = ["date" if self.is_date else "number"]
        if self.cycles:
            parts.append(f"with its place in the {' and '.join(self.cycles)}")
        if self.flags_missing:
            parts.append("gaps filled and flagged")
        return ", ".join(parts)

    def compute_features(self, values: Array) -> Iterator[Array]:
        yield values - self.origin
        for cycle in self.cycles:
            angle = values * (math.tau / CYCLES[cycle])
            yield from (np.sin(angle), np.cos(angle))
        if self.flags_missing:
            yield np.isnan(values)

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        last_axis = 1 + len(port.shape)
        return self.write_features(onnx, onnx.graph.node("Unsqueeze", port.name, [last_axis]), port.dtype)

    def write_features(self, onnx: OnnxInputs, x: str, dtype: str) -> Iterator[str]:
        """Write the ONNX operators for each feature. `x` names the column's values, on a last axis of size 1."""
        graph = onnx.graph

        def apply(op: str, x: str, number: float) -> str:
            return graph.node(op, x, graph.constant(number, dtype))

        if self.is_date:
            x = apply("Div", x, SECONDS_PER_DAY)
        else:
            for mark in onnx.missing_numbers:
                x = graph.node("Where", apply("Equal", x, mark), graph.constant(math.nan, dtype), x)
        yield x if dtype == "float32" else graph.cast(apply("Sub", x, self.origin), "float32")
        for cycle in self.cycles:
            yield from graph.sin_cos(apply("Mul", x, math.tau / CYCLES[cycle]))
        if self.flags_missing:
            yield graph.cast(graph.node("IsNaN", x), "float32")

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        if self.is_date:
            x = x.double() / SECONDS_PER_DAY
        else:
            for mark in reading.missing_numbers:
                x = x.masked_fill(x == mark, math.nan)
        yield (x - self.origin if self.origin else x).float()
        for cycle in self.cycles:
            angle = x * (math.tau / CYCLES[cycle])
            yield from (angle.sin().float(), angle.cos().float())
        if self.flags_missing:
            yield x.isnan().float()

    def count_far(self, values: Array) -> int:
        if self.extremes is None:
            return 0
        low, high = self.extremes
        allowance = FAR_SHARE * (high - low) or math.inf  # a constant column contributes nothing anyway
        return int(np.count_nonzero((values < low - allowance) | (values > high + allowance)))

    def to_port_values(self, values: pl.Series) -> Array:
        """Convert cells to what an exported model takes: numbers as they are, and dates as seconds since 1970."""
        return as_float64(values) * (SECONDS_PER_DAY if self.is_date else 1)

    def decode(self, first_feature: Array) -> pl.Series:
        """Recover the column's numbers or dates from the first of its features."""
        values = pl.Series(self.name, first_feature + self.origin, nan_to_null=True)
        if not self.is_date:
            return values
        return (values * MICROSECONDS_PER_DAY).cast(pl.Int64).cast(pl.Datetime("us"))

    def to_text(self, first_feature: np.float32) -> str:
        """Write the number or the date that a value of the column's first feature stands for."""
        if math.isnan(first_feature):
            return "(missing)"
        value = float(str(first_feature)) + self.origin  # the shortest decimal that gives this float32
        if not self.is_date:
            return f"{value:.12g}"
        latest = datetime.max - datetime(1970, 1, 1)  # rounding may carry 9999-12-31 past it
        moment = datetime(1970, 1, 1) + min(timedelta(minutes=round(value * 24 * 60)), latest)
        return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def find_origin(values: Array, scaling: str) -> float:
    """Find what to subtract from numbers so that float32 keeps them apart. Returns 0 if float32 does so anyway."""
    ranges = [(float(values.min()), float(values.max()))]
    if scaling == "robust" and np.abs(ranges).max() > BLURRED_BEYOND:
        # Robust scaling spreads out the middle half, even if many other rows hold a 0.
        lower, upper = np.quantile(values[:: 1 + len(values) // SAMPLED_ROWS], [0.25, 0.75], method="nearest")
        ranges = [_find_usual_range(values), (float(lower), float(upper))]
    return next((low for low, high in ranges if abs(low) > BLURRED_BEYOND * (high - low) > 0), 0.0)


def _find_usual_range(values: Array) -> tuple[float, float]:
    """Find the lowest and the highest value, leaving out strays far from the rest, such as the date 9999-12-31."""
    lower, upper = np.quantile(values[:: 1 + len(values) // SAMPLED_ROWS], [0.05, 0.95], method="nearest")
    reach = STRAY_BEYOND * (upper - lower) or math.inf
    usual = values[(lower - reach <= values) & (values <= upper + reach)]
    return float(usual.min()), float(usual.max())


def choose_port_type(columns: Sequence[NumberColumn]) -> str:
    """Choose the dtype in which an exported model takes these columns: float64 if float32 would blur any of them."""
    return "float64" if any(column.is_date or column.origin for column in columns) else "float32"


def encode_columns(
    columns: Sequence[NumberColumn], frame: pl.DataFrame, tally: Tally, place: Callable[[int], str]
) -> Array:
    """Encode columns of a frame as `(rows, features)` of float32. `place` names a row for an error message."""
    encoded = np.empty((len(frame), sum(column.width for column in columns)), np.float32)
    slots = iter(encoded.T)
    for column in columns:
        values = as_float64(frame[column.name])
        tally.missing[column.name] += int(np.count_nonzero(np.isnan(values)))
        tally.far_values[column.name] += column.count_far(values)
        if (row := first_true(np.abs(values - column.origin) > FLOAT32_MAX)) is not None:
            problem = f"`{column.name}` holds {values[row]:g}, which is too large for float32"
            raise InputError(problem, fix="correct it or leave it blank", place=place(row))
        for feature in column.compute_features(values):
            next(slots)[:] = feature
    return encoded
