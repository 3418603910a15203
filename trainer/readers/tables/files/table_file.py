"""What the opener of each file format gives: a header, and blocks of rows that are parsed on demand."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import polars as pl

from trainer.config.table_format import TableFormat
from trainer.data.column_types import ColumnType

PADDING = "\0 \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"

Item = TypeVar("Item")


@dataclass(frozen=True)
class RowBlock:
    """A run of rows of one file."""

    lines: pl.Series
    read: Callable[[Sequence[int]], pl.DataFrame]
    """Parses the columns at the given ascending positions. Each is named by its position, and its text is trimmed."""
    padded_rows: int = 0
    """How many rows of the block lacked their last cells."""
    footnote_rows: int = 0
    """How many rows of notes were left out after the block."""
    may_be_spacer: pl.Series | bool = False
    """Whether an empty row may be only for layout, as is common in spreadsheets. One flag for all rows, or one each."""


@dataclass(frozen=True)
class TableFile:
    """One opened file of a table."""

    source: str
    header: Sequence[str]
    """The column names as they are written. An empty file has none."""
    dtypes: Sequence[pl.DataType]
    blocks: Iterator[RowBlock]
    separator: str | None = None
    stored_numbers: Collection[int] = ()
    """The positions of columns in which the file stores fractions as numbers: their points are decimal points."""
    zones: Mapping[int, str] = field(default_factory=dict)
    """The time zone of each datetime column that has one, by position. The values themselves come in UTC."""
    declared_types: Mapping[int, ColumnType] = field(default_factory=dict)
    """The types that the file itself declares, by position. A category's spellings are the labels that it allows."""
    omits_empty_columns: bool = False
    """Whether the format leaves no trace of a column that has no value in this file."""
    notes: Sequence[str] = ()
    """Lines that tell the user how the file was opened, such as a guessed encoding. Reading may add more."""
    height: int | None = None
    """The number of rows, if the file tells it."""

    @staticmethod
    def empty(source: str) -> "TableFile":
        return TableFile(source, [], [], iter(()))


def choose_padding(format: TableFormat) -> str:
    """Give the characters to drop from around a file's cells."""
    return PADDING if format.trim else ""


def trim_cells(frame: pl.DataFrame, padding: str = PADDING) -> pl.DataFrame:
    """Drop `padding` from around text cells, and make the empty ones null."""
    cells = pl.col(pl.String)
    if padding:
        cells = cells.str.strip_chars(None if padding.isspace() else padding)  # the default is much faster
    return frame.with_columns(cells.replace("", None))


def select_columns(frame: pl.DataFrame, positions: Sequence[int], padding: str = PADDING) -> pl.DataFrame:
    """Take the columns at `positions` from a frame in memory, in the form that `RowBlock.read` returns."""
    return trim_cells(
        pl.DataFrame([frame.to_series(position).alias(str(position)) for position in positions]), padding
    )


def mark_last(blocks: Iterator[Item]) -> Iterator[tuple[Item, bool]]:
    """Pair each item with whether it is the last one."""
    held = list(islice(blocks, 1))
    while held:
        item, held = held[0], list(islice(blocks, 1))
        yield item, not held
