"""Rows that remember where they came from."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHUNK_CELLS = 100_000
MIN_CHUNK_ROWS = 2_000


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str
    lines: pl.Series
    """Where each row starts, counting from 1: a line of a text file, or a row of a sheet or frame."""

    def place(self, row: int) -> str:
        """Name a row for a message, as in `train.csv:14`."""
        return f"{self.source}:{self.lines[row]}"

    def filter(self, keep: pl.Series) -> "Table":
        return Table(self.frame.filter(keep), self.source, self.lines.filter(keep))

    def take(self, rows: NDArray[np.intp]) -> "Table":
        """A source of arrays alone has lines but no columns."""
        return Table(self.frame[rows] if self.frame.width else self.frame, self.source, self.lines[rows])

    def slices(self, rows: int) -> Iterator["Table"]:
        for start in range(0, len(self.lines), rows):
            yield Table(self.frame.slice(start, rows), self.source, self.lines.slice(start, rows))


@dataclass(frozen=True)
class RawTable:
    """An opened table of any format, whose cells are strings or lists of strings."""

    source: str
    header: Sequence[str]
    chunks: Iterator[Table]
    """Runs of rows, with a column for each cell of the header, in its order but under any name."""
    separator: str | None = None
    stored_numbers: Collection[int] = ()
    """The positions of columns that were numbers, not text, in the file: their points are decimal points."""


def chunk_rows(width: int) -> int:
    """How many rows to hold as uncompressed text at a time."""
    return max(MIN_CHUNK_ROWS, CHUNK_CELLS // max(width, 1))


def line_numbers(lines: Sequence[int]) -> pl.Series:
    return pl.Series("line", lines, pl.UInt32)
