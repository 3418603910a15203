"""Fetching columns that no model reads from the source table, to show beside predictions or to group scores."""

from collections.abc import Sequence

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
from trainer.readers.tables.files.opening import TableSource, open_table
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

    A sample that spans several rows gets the values of its first.
    """

    def __init__(
        self, source: Readable, names: Sequence[str], data: DataConfig, *, optional: bool = False
    ) -> None:
        table = _find_table(source, names, data)
        raw = open_table(table, names, names if optional else (), data.format, list_omissions(data))
        self.names = [name for name in names if name in raw.header]
        self.table = Table.concat(raw.read_chunks(self.names or raw.header[:1], keep_blank_rows=True))

    def find_positions(self, rows: Table) -> Indices:
        """Find the index in this source of each of `rows`, by its file and line.

        `rows` may come from a joined table in which other files precede this source's.
        """
        skipped = max(len(rows.files) - len(self.table.files), 0) * LINES_PER_FILE
        lines = rows.lines.to_numpy().astype(np.int64) - skipped
        return np.searchsorted(self.table.lines.to_numpy().astype(np.int64), lines).clip(
            max=len(self.table.lines) - 1
        )

    def take(self, rows: Table) -> list[pl.Series]:
        positions = self.find_positions(rows)
        return [self.table.frame[name][positions] for name in self.names]


def prepend_columns(table: pl.DataFrame, columns: Sequence[pl.Series]) -> pl.DataFrame:
    """Put `columns` in front of a table. A column whose name is already taken gets a trailing `_`."""
    for column in reversed(columns):
        name = column.name
        while name in table:
            name += "_"
        table = pl.DataFrame([column.rename(name), *table])
    return table
