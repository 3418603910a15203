"""Rows that remember where they came from."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

CHUNK_CELLS = 500_000
MIN_CHUNK_ROWS = 2_000
LINES_PER_FILE = 1 << 32


@dataclass(frozen=True)
class Table:
    """A frame of rows, with the file and the line that each row came from."""

    frame: pl.DataFrame
    source: str
    lines: pl.Series
    """Where each row starts, counting from 1: a line of a text file, or a row of a sheet or frame.

    A line of the file at position `n` in `files` has `n * LINES_PER_FILE` added.
    """
    files: Sequence[str] = ()
    """The files that make up the source, if it has any."""
    notes: Sequence[str] = ()
    """What the user should know of how the rows were read."""

    @staticmethod
    def concat(tables: Iterable["Table"]) -> "Table":
        """Join chunks of one source."""
        chunks = list(tables)
        return replace(
            chunks[0],
            frame=pl.concat(chunk.frame for chunk in chunks),
            lines=pl.concat(chunk.lines for chunk in chunks),
            notes=[note for chunk in chunks for note in chunk.notes],
        )

    def place(self, row: int) -> str:
        """Name a row for a message, as in `train.csv:14`."""
        file, line = divmod(self.lines[row], LINES_PER_FILE)
        return f"{self.files[file] if self.files else self.source}:{line}"

    def resolve_paths(self, cells: pl.Series) -> pl.Series:
        """Make the path in each cell absolute. A relative path starts from the folder of its row's file."""
        folders = [Path(file).parent.absolute() for file in self.files] or [Path.cwd()]
        paths = [
            os.path.normpath(folders[line // LINES_PER_FILE] / cell.replace("\\", "/")) if cell else None
            for cell, line in zip(cells, self.lines, strict=True)
        ]
        return pl.Series(cells.name, paths, pl.String)

    def filter(self, keep: pl.Series) -> Self:
        frame = self.frame.filter(keep) if self.frame.width else self.frame
        return replace(self, frame=frame, lines=self.lines.filter(keep))

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Pick rows by position. A source of arrays alone has lines but no columns."""
        frame = self.frame[rows] if self.frame.width else self.frame
        return replace(self, frame=frame, lines=self.lines[rows])

    def slices(self, rows: int) -> Iterator["Table"]:
        for start in range(0, len(self.lines), rows):
            yield replace(self, frame=self.frame.slice(start, rows), lines=self.lines.slice(start, rows))


def choose_chunk_rows(width: int) -> int:
    """Choose how many rows of a table with `width` columns to hold as uncompressed text at a time."""
    return max(MIN_CHUNK_ROWS, CHUNK_CELLS // max(width, 1))


def as_line_numbers(lines: Sequence[int] | NDArray[np.intp]) -> pl.Series:
    return pl.Series("line", lines, pl.UInt64)
