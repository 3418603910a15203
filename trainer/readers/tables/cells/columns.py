"""Whole columns, held compactly: plain numbers as numbers, and other text as codes into its distinct cells.

A call on a polars Series costs about 0.2 ms if it runs as an expression, which most do. So that thousands of
columns stay quick, the common paths here and in inference use casts, numpy, or one call for all columns.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.data.table import Table
from trainer.readers.tables.cells.plain_numbers import PlainNumbers

SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class DistinctCells:
    """The distinct cells of a column as text, in order of appearance. One of them may be null."""

    cells: pl.Series
    first_rows: NDArray[np.uint32]
    positions: NDArray[np.uint32]
    """For each row, the index of its cell in `cells`."""

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.positions, minlength=len(self.cells))

    def spread(self, values: pl.Series) -> pl.Series:
        """Turn a value for each distinct cell into a value for each row."""
        return values[self.positions]


@dataclass(frozen=True)
class Column:
    """One whole column of a table, before conversion."""

    cells: pl.Series
    """The cells. Text is held as Categorical, unless it was all plain numbers. A typed file's dtype is kept."""
    rows: Table
    """The file and line of each cell, as a table that has no columns."""

    def place(self, row: int) -> str:
        return self.rows.place(row)

    @property
    def name(self) -> str:
        return self.cells.name

    @cached_property
    def distinct(self) -> DistinctCells:
        is_text = isinstance(self.cells.dtype, pl.Categorical)
        codes = self.cells.to_physical() if is_text else self.cells.rank("dense")
        first_rows = codes.arg_unique().to_numpy()
        keys = codes.to_numpy()
        if codes.has_nulls():
            keys = np.nan_to_num(keys, nan=len(first_rows) + np.nanmax(keys, initial=0)).astype(np.uint32)
        position_of = np.zeros(keys.max() + 1, np.uint32)
        position_of[keys[first_rows]] = np.arange(len(first_rows))
        return DistinctCells(as_text(self.cells[first_rows]), first_rows, position_of.take(keys))

    def locate_distinct(self, position: int) -> str:
        """The file and line of the first row that holds the distinct cell at `position`."""
        return self.place(int(self.distinct.first_rows[position]))


def collect_columns(
    chunks: Iterable[Table], names: Sequence[str], plain: PlainNumbers
) -> tuple[Table, Iterator[Column]]:
    """Join chunks of rows into whole columns. Also return a table with no columns, which locates each row."""
    parts: dict[str, list[pl.Series]] = {name: [] for name in names}
    text_dtypes: dict[str, pl.DataType] = {}
    lines = []
    for chunk in chunks:
        lines.append(chunk.lines)
        columns = chunk.frame.get_columns()
        numbers = plain.cast([cells for cells in columns if cells.name not in text_dtypes])
        for cells in columns:
            name = cells.name
            if name in numbers:
                cells = numbers[name]
            elif cells.dtype == pl.String:
                if name not in text_dtypes:  # a late cell may show that earlier numbers were labels or codes
                    text_dtypes[name] = pl.Categorical(pl.Categories.random())
                    parts[name] = [plain.restore_text(part).cast(text_dtypes[name]) for part in parts[name]]
                cells = cells.cast(text_dtypes[name])
            parts[name].append(cells)
    rows = replace(chunk, frame=pl.DataFrame(), lines=pl.concat(lines, rechunk=True))
    return rows, (Column(_join_parts(parts.pop(name)), rows) for name in names)


def as_text(values: pl.Series) -> pl.Series:
    """Print typed values as a CSV file would hold them."""
    match values.dtype:
        case pl.Datetime():
            return values.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
        case pl.Duration():
            return values.dt.total_seconds(fractional=True).cast(pl.String)
        case pl.Binary():
            return stringify(values)
    return values.cast(pl.String)


def stringify(values: pl.Series) -> pl.Series:
    """Turn values into text with Python's `str`, for dtypes that polars cannot cast to text."""
    return pl.Series(
        values.name, [None if cell is None else str(cell) for cell in values.to_list()], pl.String
    )


def quote_cell(cell: str) -> str:
    r"""Show a cell in a message: cut short, and with its invisible characters escaped.

    >>> print(quote_cell("1\x1b[2J5"))
    `1\x1b[2J5`
    """
    shown = (char if char.isprintable() else repr(char)[1:-1] for char in cell[:SHOWN_CHARACTERS])
    return f"`{''.join(shown)}`"


def _join_parts(parts: list[pl.Series]) -> pl.Series:
    if len({part.dtype for part in parts}) > 1:  # whole numbers, then fractions
        parts = [part.cast(pl.Float64) for part in parts]
    return pl.concat(parts, rechunk=True) if len(parts) > 1 else parts[0]
