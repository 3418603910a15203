"""The inputs `numbers` and `categories`.

A missing number stays NaN, which `standardize` turns into the training mean; a column that had gaps in
training also gets a flag that marks them. A missing category is a value of its own if training had any, and
is otherwise unknown, like a value that training never saw.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.options import Options
from trainer.data.encoders.base import InputEncoder
from trainer.data.encoders.codes import codes_of, in_order, label_counts
from trainer.data.rows import Array, Rows
from trainer.data.tally import Tally

MICROSECONDS_PER_DAY = 86_400e6
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
"""In days."""
BLURRED_BEYOND = 1e4
"""Further from 0 than this many times its range, a column has under a thousand distinct float32 values."""
FLOAT32_MAX = float(np.finfo(np.float32).max)


class NumberColumn(Options):
    """A number, or a date as days since 1970 with the sine and cosine of its place in some cycles."""

    name: str
    is_date: bool
    origin: float
    """Subtracted in float64, so that a small spread around a large value survives float32."""
    cycles: list[Literal["year", "week", "day"]]
    flags_missing: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        is_date = values.dtype.is_temporal()
        known = as_float64(values.drop_nulls())
        low, spread = known.min(), np.ptp(known)
        cycles = ["year"] * bool(spread >= CYCLES["year"]) + ["week"] + ["day"] * bool((known % 1).any())
        return cls.parse(
            {
                "name": values.name,
                "is_date": is_date,
                "origin": float(low) if is_date or abs(low) > BLURRED_BEYOND * spread > 0 else 0.0,
                "cycles": cycles if is_date else [],
                "flags_missing": values.has_nulls(),
            }
        )

    @property
    def width(self) -> int:
        return 1 + 2 * len(self.cycles) + self.flags_missing

    def features(self, values: Array) -> Iterator[Array]:
        yield values - self.origin
        for cycle in self.cycles:
            angle = values * (2 * np.pi / CYCLES[cycle])
            yield from (np.sin(angle), np.cos(angle))
        if self.flags_missing:
            yield np.isnan(values)

    def treatment(self) -> str:
        cycles = f", with its place in the {' and '.join(self.cycles)}" if self.cycles else ""
        return (
            ("date" if self.is_date else "number")
            + cycles
            + (", gaps filled and flagged" * self.flags_missing)
        )


def as_float64(values: pl.Series) -> Array:
    """Numbers as they are and dates as days since 1970, with NaN for what is missing."""
    if values.dtype.is_temporal():
        values = values.dt.epoch("us") / MICROSECONDS_PER_DAY
    array: Array = values.cast(pl.Float64).to_numpy()
    return array


def encode_numbers(
    columns: Sequence[NumberColumn], frame: pl.DataFrame, tally: Tally, place: Callable[[int], str]
) -> Array:
    encoded = np.empty((len(frame), sum(column.width for column in columns)), np.float32)
    slots = iter(encoded.T)
    for column in columns:
        values = as_float64(frame[column.name])
        tally.missing[column.name] += int(np.isnan(values).sum())
        for row in np.flatnonzero(np.abs(values - column.origin) > FLOAT32_MAX)[:1]:
            problem = f"`{column.name}` holds {values[row]:g}, which is too large for float32"
            raise InputError(problem, fix="correct it or leave it blank", place=place(int(row)))
        for feature in column.features(values):
            next(slots)[:] = feature
    return encoded


class Numbers(InputEncoder):
    type: Literal["numbers"] = "numbers"
    columns: list[NumberColumn]

    def signature(self) -> Input:
        return Input(shape=[sum(column.width for column in self.columns)], standardize=True)

    def encode(self, rows: Rows, tally: Tally) -> Array:
        return encode_numbers(self.columns, rows.table.frame, tally, rows.table.place)

    def treatments(self) -> dict[str, str]:
        return {column.name: column.treatment() for column in self.columns}


class CategoryColumn(Options):
    """Code 0 is unknown, `values` count from 1, and missing comes last if it has a code."""

    name: str
    values: list[str]
    knows_missing: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        return cls(name=values.name, values=in_order(label_counts(values)), knows_missing=values.has_nulls())

    @property
    def levels(self) -> int:
        return 1 + len(self.values) + self.knows_missing

    def encode(self, values: pl.Series, tally: Tally) -> Array:
        codes = codes_of(values, self.values, first=1)
        tally.missing[self.name] += values.null_count()
        tally.unseen_values[self.name] += (
            label_counts(values.filter(codes == 0)) if not codes.all() else Counter()
        )
        return np.where(values.is_null().to_numpy(), self.levels - 1, codes) if self.knows_missing else codes

    def treatment(self) -> str:
        return f"category of {len(self.values):,}" + " and missing" * self.knows_missing


class Categories(InputEncoder):
    type: Literal["categories"] = "categories"
    columns: list[CategoryColumn]

    def signature(self) -> Input:
        return Input(shape=[len(self.columns)], levels=[column.levels for column in self.columns])

    def encode(self, rows: Rows, tally: Tally) -> Array:
        smallest = np.min_scalar_type(-max(column.levels for column in self.columns))
        encoded = np.empty((len(rows), len(self.columns)), smallest)
        for slot, column in zip(encoded.T, self.columns, strict=True):
            slot[:] = column.encode(rows.column(column.name), tally)
        return encoded

    def treatments(self) -> dict[str, str]:
        return {column.name: column.treatment() for column in self.columns}
