"""A column as features at each step of a window, in NumPy, ONNX and torch. Steps lie along any leading axes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.export.builder import STRING
from layers.options import Options
from trainer.data.codes import count_labels, sort_labels
from trainer.data.rows import Array, Indices, Rows, as_float64, first_true
from trainer.data.tally import Tally
from trainer.inputs.categories.encoder import CategoryColumn
from trainer.inputs.numbers.columns import DATE_MEANING, NumberColumn, choose_port_type, encode_columns
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probes

if TYPE_CHECKING:
    from torch import Tensor

MOST_LABELS = 16
"""The most labels of a category that become a feature at every step of a window. Rarer ones count as unknown."""
LOCAL_MEANING = "the seconds from 1970-01-01 00:00 to what the local clock shows"
LARGEST_TARGET = 1e33
"""The largest value that a forecast's target may have. Sums over a window of larger ones could overflow float32."""
BLURRED_CHANGE = 1e-5
"""A series needs float64 if its mean change is below this share of its mean absolute value.

Such a change spans only about a hundred float32 values, or fewer.
"""


class NumberSteps(Options):
    """A column of numbers or dates, as features at each step of a window."""

    number: NumberColumn
    is_calendar: bool = False
    """Whether this is the time column, which is encoded only as its position in calendar cycles such as the week.

    The date itself is left out, since it never recurs.
    """
    is_local: bool = False
    """Whether the calendar is that of a time zone, so that an exported model takes local times."""

    @property
    def name(self) -> str:
        return self.number.name

    @property
    def _first_feature(self) -> int:
        """The index of the first feature to use: 1 for the time column, whose raw date is skipped, and otherwise 0."""
        return 1 if self.is_calendar else 0

    @property
    def width(self) -> int:
        return self.number.width - self._first_feature

    def treatment(self) -> str:
        cycles = " and ".join(self.number.cycles)
        return f"time, as its place in the {cycles}" if self.is_calendar else self.number.treatment()

    def encode(self, cells: pl.Series, rows: Rows, tally: Tally) -> Array:
        """Encode cells as `(cells, features)`. Each of `rows`, which errors name, has the same number of cells."""
        steps = max(len(cells) // max(len(rows), 1), 1)
        features = encode_columns(
            [self.number], cells.to_frame(), tally, lambda at: rows.table.place(at // steps)
        )
        return features[:, self._first_feature :]

    def make_port(self, name: str, steps: int, span: str) -> Port:
        value = LOCAL_MEANING if self.is_local else DATE_MEANING if self.number.is_date else "a number"
        meaning = f"{value} for {span}; NaN is missing"

        def read(rows: Rows) -> Array:
            return self.number.to_port_values(cells_of(rows, name)).reshape(-1, steps)

        return Port(name, choose_port_type([self.number]), (steps,), meaning, read)

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        return islice(self.number.to_onnx(onnx, port), self._first_feature, None)

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        return islice(self.number.to_torch(reading, x), self._first_feature, None)

    def probe(self, probes: Probes, first_feature: Array) -> pl.Series:
        return self.number.decode(first_feature)


class TargetSteps(NumberSteps):
    """A target's history, as two features: each value in float32, and the remainder that this rounds off."""

    dtype: Literal["float32", "float64"]
    """The dtype in which an exported model takes the target's history."""

    @classmethod
    def fit(cls, values: pl.Series, series: Indices) -> Self:
        """Choose float64 for an export if float32 would blur any series.

        `series` has the number of each value's series.
        """
        value = pl.col("value").drop_nulls()
        change = value.diff().abs()
        is_blurred = change.filter(change > 0).mean() < BLURRED_CHANGE * value.abs().mean()
        groups = pl.DataFrame({"series": series, "value": values}).group_by("series").agg(is_blurred)
        number = NumberColumn(name=values.name, is_date=False, origin=0, cycles=[], flags_missing=False)
        return cls(number=number, dtype="float64" if groups["value"].any() else "float32")

    @property
    def width(self) -> int:
        return 2

    def encode(self, cells: pl.Series, rows: Rows, tally: Tally) -> Array:
        rounded = super().encode(cells, rows, tally)
        return np.hstack([rounded, (as_float64(cells)[:, None] - rounded).astype(np.float32)])

    def make_port(self, name: str, steps: int, span: str) -> Port:
        return replace(super().make_port(name, steps, span), dtype=self.dtype)

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        graph = onnx.graph
        (rounded,) = super().to_onnx(onnx, port)
        exact = graph.node("Unsqueeze", port.name, [2])
        yield rounded
        yield graph.cast(graph.node("Sub", exact, graph.cast(rounded, port.dtype)), "float32")

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        (rounded,) = super().to_torch(reading, x)
        yield rounded
        yield (x - rounded).float()


class CategorySteps(Options):
    """A column of categories in a window, as a feature for each label that is 1 at the steps with that label."""

    category: CategoryColumn

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        counts = count_labels(values)
        commonest = sorted(counts, key=lambda label: (-counts[label], label))[:MOST_LABELS]
        return cls(
            category=CategoryColumn(name=values.name, values=sort_labels(commonest), knows_missing=False)
        )

    @property
    def name(self) -> str:
        return self.category.name

    @property
    def width(self) -> int:
        return len(self.category.values)

    def treatment(self) -> str:
        return self.category.treatment()

    def encode(self, cells: pl.Series, rows: Rows, tally: Tally) -> Array:
        is_cut = self.width == MOST_LABELS  # then most unknown labels were seen in training too
        codes = self.category.encode(cells, Tally() if is_cut else tally)
        return np.eye(self.width + 1, dtype=np.float32)[codes, 1:]

    def make_port(self, name: str, steps: int, span: str) -> Port:
        def read(rows: Rows) -> Array:
            return cells_of(rows, name).fill_null("").to_numpy().reshape(-1, steps)

        meaning = f"a category for {span}; the empty string is missing"
        return Port(name, STRING, (steps,), meaning, read, self.category.values[:1] * steps)

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        graph, codes = onnx.graph, self.category.look_up(onnx, port)
        matches = graph.node("Equal", graph.node("Unsqueeze", codes, [2]), list(range(1, self.width + 1)))
        yield graph.cast(matches, "float32")

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        return ((x == code).float() for code in range(1, self.width + 1))

    def probe(self, probes: Probes, first_feature: Array) -> pl.Series:
        return self.category.draw_labels(probes, len(first_feature))


def check_target_size(cells: pl.Series, rows: Rows) -> None:
    """Raise `InputError` for a target value beyond `LARGEST_TARGET`. Each of `rows` has the same number of `cells`."""
    if (step := first_true(np.abs(as_float64(cells)) > LARGEST_TARGET)) is not None:
        raise InputError(
            f"`{cells.name}` holds {cells[step]:g}, and a forecast takes values up to {LARGEST_TARGET:g}",
            fix="correct it, leave it blank, or give the series in a larger unit",
            place=rows.table.place(step * len(rows) // len(cells)),
        )


def cells_of(rows: Rows, name: str) -> pl.Series:
    """Flatten a column with a window in each cell into the steps of all the windows, one after another."""
    return rows.column(name).reshape((-1,))
