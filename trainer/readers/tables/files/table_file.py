"""What the opener of each file format gives: a header, and blocks of rows that are parsed on demand."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import polars as pl

PADDING = "\0 \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"

Item = TypeVar("Item")


@dataclass(frozen=True)
class RowBlock:
    """A run of rows of one file."""

    lines: pl.Series
    read: Callable[[Sequence[int]], pl.DataFrame]
    """Gives the columns at some ascending positions, each named by its position, with text `trimmed`."""
    padded_rows: int = 0
    """How many of the rows left out their last cells."""
    footnote_rows: int = 0
    """How many rows of notes were left out after these."""
    may_be_spacer: pl.Series | bool = False
    """Whether a row that holds nothing may be there only for the layout, as it often is in a sheet."""


@dataclass(frozen=True)
class TableFile:
    source: str
    header: Sequence[str]
    """The columns' names as they are written. It is empty if the file is."""
    dtypes: Sequence[pl.DataType]
    blocks: Iterator[RowBlock]
    separator: str | None = None
    stored_numbers: Collection[int] = ()
    """The positions of columns in which the file stores fractions as numbers: their points are decimal points."""
    zones: Mapping[int, str] = field(default_factory=dict)
    """By position, the zone of each column of moments that has one. The moments themselves come in UTC."""
    omits_empty_columns: bool = False
    """Whether the format leaves no trace of a column that has no value in this file."""
    notes: Sequence[str] = ()
    """What the user should know of how it was opened."""

    @staticmethod
    def empty(source: str) -> "TableFile":
        return TableFile(source, [], [], iter(()))


def trimmed(frame: pl.DataFrame, padding: str = PADDING) -> pl.DataFrame:
    """Drop `padding` from around text cells, and make the empty ones null."""
    cells = pl.col(pl.String)
    if padding:
        cells = cells.str.strip_chars(None if padding.isspace() else padding)  # the default is much faster
    return frame.with_columns(cells.replace("", None))


def columns_at(frame: pl.DataFrame, positions: Sequence[int]) -> pl.DataFrame:
    """Read a block that is already in memory."""
    return trimmed(pl.DataFrame([frame.to_series(position).alias(str(position)) for position in positions]))


def marking_last(blocks: Iterator[Item]) -> Iterator[tuple[Item, bool]]:
    """Pair each item with whether it is the last one."""
    held = list(islice(blocks, 1))
    while held:
        item, held = held[0], list(islice(blocks, 1))
        yield item, not held
