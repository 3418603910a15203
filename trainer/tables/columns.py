"""Whole columns, held compactly: plain numbers as numbers, and other text as codes into its distinct cells.

A call on a polars Series costs about 0.2 ms if it runs as an expression, which most do. So that thousands of
columns stay quick, the common paths here and in inference use casts, numpy, or one call for all columns.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.tables.numbers import GROUPED_BY_POINT
from trainer.tables.table import Table

GLANCE_ROWS = 16
PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class DistinctCells:
    """The distinct cells of a column as text, in order of appearance. One of them may be null."""

    cells: pl.Series
    first_rows: NDArray[np.uint32]
    positions: NDArray[np.uint32]
    """Which of the cells each row holds."""

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.positions, minlength=len(self.cells))

    def spread(self, values: pl.Series) -> pl.Series:
        """Turn a value for each distinct cell into a value for each row."""
        return values[self.positions]


@dataclass(frozen=True)
class Column:
    cells: pl.Series
    """Text is Categorical. Any other dtype is the file's own, or that of text that was all plain numbers."""
    rows: Table
    """Where the cells come from."""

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

    def place_of_distinct(self, position: int) -> str:
        """Name the first row that holds one of the distinct cells."""
        return self.place(int(self.distinct.first_rows[position]))


def whole_columns(
    chunks: Iterable[Table], names: Sequence[str], *, maybe_numbers: Collection[str], marks: Collection[str]
) -> tuple[Table, Iterator[Column]]:
    """Join runs of rows into whole columns, and into a table that has their lines but no columns.

    Columns in `maybe_numbers` become numbers if each cell is a plain number or one of the missing `marks`.
    """
    parts: dict[str, list[pl.Series]] = {name: [] for name in names}
    text_dtypes: dict[str, pl.DataType] = {}
    lines = []
    for chunk in chunks:
        lines.append(chunk.lines)
        columns = [_simplified(cells) for cells in chunk.frame.get_columns() if cells.name in parts]
        texts = [cells for cells in columns if cells.dtype == pl.String]
        hopeful = [cells for cells in texts if cells.name in maybe_numbers and cells.name not in text_dtypes]
        numbers = _plain_numbers(hopeful, marks)
        for cells in columns:
            name = cells.name
            if name in numbers:
                cells = numbers[name]
            elif cells.dtype == pl.String:
                if name not in text_dtypes:
                    text_dtypes[name] = pl.Categorical(pl.Categories.random())
                cells = cells.cast(text_dtypes[name])
            parts[name].append(cells)
    rows = replace(chunk, frame=pl.DataFrame(), lines=pl.concat(lines, rechunk=True))
    return rows, (Column(_joined(parts.pop(name), text_dtypes.get(name)), rows) for name in names)


def as_text(values: pl.Series) -> pl.Series:
    """Print typed values as a CSV file would hold them."""
    match values.dtype:
        case pl.Datetime(time_zone=zone):
            moments = values.dt.convert_time_zone("UTC") if zone else values
            return moments.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
        case pl.Duration():
            return values.dt.total_seconds(fractional=True).cast(pl.String)
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)


def quoted(cell: str) -> str:
    r"""Show a cell in a message: cut short, and with its invisible characters escaped.

    >>> print(quoted("1\x1b[2J5"))
    `1\x1b[2J5`
    """
    shown = (char if char.isprintable() else repr(char)[1:-1] for char in cell[:SHOWN_CHARACTERS])
    return f"`{''.join(shown)}`"


def _simplified(cells: pl.Series) -> pl.Series:
    """Bring dtypes that mean the same to one: String for labels and for what has no type here, List for arrays."""
    match cells.dtype:
        case pl.Categorical() | pl.Enum() | pl.Null():
            return cells.cast(pl.String).str.strip_chars().replace("", None)
        case pl.List(inner=inner) | pl.Array(inner=inner) if not inner.is_nested():
            return cells.cast(pl.List(inner if inner.is_numeric() else pl.String))
        case pl.List() | pl.Array() | pl.Struct() | pl.Binary() | pl.Object():
            return pl.Series(cells.name, [v if v is None else str(v) for v in cells.to_list()], pl.String)
    return cells


def _joined(parts: list[pl.Series], text_dtype: pl.DataType | None) -> pl.Series:
    if text_dtype is not None:  # a late cell may show that the earlier numbers were labels or codes
        parts = [part if part.dtype == text_dtype else as_text(part).cast(text_dtype) for part in parts]
    if len(parts) == 1:
        return parts[0]
    return pl.concat([part.to_frame() for part in parts], how="vertical_relaxed", rechunk=True).to_series()


def _plain_numbers(columns: list[pl.Series], marks: Collection[str]) -> dict[str, pl.Series]:
    """Cast the columns of text that have one reading as numbers, and whose spelling says nothing more."""
    glances = {
        cells.name: [cell for cell in cells.head(GLANCE_ROWS).to_list() if cell and cell not in marks]
        for cells in columns
    }
    columns = [cells for cells in columns if all(map(PLAIN_NUMBER.fullmatch, glances[cells.name]))]
    numbers = _cast_whole_columns(columns)
    if marked := [cells for cells in columns if cells.name not in numbers]:
        blanked = pl.DataFrame(marked).select(pl.when(~pl.all().is_in(list(marks))).then(pl.all()))
        numbers |= _cast_whole_columns([cells for cells in blanked if cells.null_count() < len(cells)])

    def shows_point(cell: str) -> bool:
        return "." in cell and not re.match(GROUPED_BY_POINT, cell)

    whole = {name for name, values in numbers.items() if values.dtype == pl.Int64}
    unproven = {name for name in numbers.keys() - whole if not any(map(shows_point, glances[name]))}
    cell = pl.all()
    is_padded = cell.str.starts_with("0") & (cell.str.len_bytes() > 1) | cell.str.starts_with("+")
    has_point = cell.str.contains(".", literal=True) & ~cell.str.contains(GROUPED_BY_POINT)
    for suspects, is_doubtful in ((whole, is_padded.any()), (unproven, ~has_point.any())):
        if suspects:
            frame = pl.DataFrame([cells for cells in columns if cells.name in suspects])
            doubts = frame.select(is_doubtful).row(0, named=True)
            numbers = {name: values for name, values in numbers.items() if not doubts.get(name)}
    return numbers


def _cast_whole_columns(columns: list[pl.Series]) -> dict[str, pl.Series]:
    """Cast to integers, or else to floats, the columns in which that gives each filled cell a finite value."""
    numbers = {}
    for cells in columns:
        filled = len(cells) - cells.null_count()
        values = cells.cast(pl.Int64, strict=False)
        if values.null_count() > cells.null_count():
            values = cells.cast(pl.Float64, strict=False)
            if np.count_nonzero(np.isfinite(values.to_numpy())) < filled:
                continue
        numbers[cells.name] = values
    return numbers
