"""Fetching columns that no model reads from the source table, to show beside predictions or to group scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Indices
from trainer.data.table import LINES_PER_FILE, Table
from trainer.readers.base import BuildsTable
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.readers.tables.files.headerless import list_omissions
from trainer.readers.tables.files.opening import RawTable, TableSource, open_table
from trainer.readers.tables.long_tables import LongTableReader
from trainer.readers.tables.reader import TableReader


def _find_table_reader(source: Readable, data: DataConfig) -> TableReader | None:
    reader = reader_for(source, data)
    reader = reader.table if isinstance(reader, LongTableReader) else reader
    return reader if isinstance(reader, TableReader) else None


def _find_table(source: Readable, names: Sequence[str], data: DataConfig) -> TableSource:
    if isinstance(reader := reader_for(source, data), BuildsTable):
        return reader.build_table(names)
    if (table_reader := _find_table_reader(source, data)) is None:
        raise InputError("this data has no columns", fix="give a table; it can name image or audio files")
    return table_reader.source


def is_table(source: Readable, data: DataConfig) -> bool:
    return _find_table_reader(source, data) is not None


class SourceColumns:
    """Some columns of a table as the file has them, looked up by line so that dropped rows do not shift them.

    A sample that spans several rows gets the values of its first. The table is read in chunks, and from its start again
    only when earlier rows are asked for.
    """

    def __init__(
        self, source: Readable, names: Sequence[str], data: DataConfig, *, optional: bool = False
    ) -> None:
        table = _find_table(source, names, data)
        self._open = partial(
            open_table, table, names, names if optional else (), data.format, list_omissions(data)
        )
        raw = self._open()
        self.names = [name for name in names if name in raw.header]
        self._start(raw)

    def _start(self, raw: RawTable) -> None:
        self._chunks = raw.read_chunks(self.names or raw.header[:1], keep_blank_rows=True)
        self._chunk, self._passed = next(self._chunks), 0

    def find(self, rows: Table) -> tuple[Indices, list[pl.Series]]:
        """Give the index in this source of each of `rows`, by its file and line, and the columns of those rows.

        `rows` may come from a joined table in which other files precede this source's.
        """
        skipped = max(len(rows.files) - len(self._chunk.files), 0) * LINES_PER_FILE
        lines, order = np.unique(rows.lines.to_numpy().astype(np.int64) - skipped, return_inverse=True)
        if self._passed and len(lines) and lines[0] < self._chunk.lines[0]:
            self._start(self._open())
        positions, frames = [], []
        while True:
            chunk, passed = self._chunk, self._passed
            own = np.searchsorted(chunk.lines.to_numpy().astype(np.int64), lines)
            is_later = own == len(chunk.lines)
            if is_later.any() and (following := next(self._chunks, None)):
                self._chunk, self._passed = following, passed + len(chunk.lines)
                own, lines = own[~is_later], lines[is_later]
            own = own.clip(max=len(chunk.lines) - 1)
            positions.append(passed + own)
            frames.append(chunk.frame[own])
            if self._chunk is chunk:
                found = pl.concat(frames)
                return np.concatenate(positions)[order], [found[name][order] for name in self.names]

    def take(self, rows: Table) -> list[pl.Series]:
        return self.find(rows)[1]


def prepend_columns(table: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Put `columns` in front of a table. A column whose name is already taken gets a trailing `_`."""
    for column in reversed(columns):
        name = column.name
        while name in table:
            name += "_"
        table = pl.DataFrame([column.rename(name), *table])
    return table
