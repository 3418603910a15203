"""Settling the type of each column of a training table, and reading it."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from pydantic import TypeAdapter

from trainer.tables.conversion import Converter
from trainer.tables.inference import are_classes, infer_type
from trainer.tables.labels import blank_missing, learn_labels
from trainer.tables.options import TableFormat
from trainer.tables.table import Table
from trainer.tables.types import Category, ColumnType, Date, Number

COLUMN_GROUPS = 32
SLICE_ROWS = 100_000


def whole_columns(chunks: Iterable[Table], names: Sequence[str]) -> Iterator[Table]:
    """Turn runs of rows into tables of one whole column each.

    A type can depend on a column's last cell, so all the text must be kept; it waits compressed.
    """
    packed, runs = [], []
    for chunk in chunks:
        packed.append(chunk.frame[names].write_ipc(None, compression="zstd").getvalue())
        runs.append(chunk.lines)
    lines, size = pl.concat(runs, rechunk=True), math.ceil(len(names) / COLUMN_GROUPS)
    for start in range(0, len(names), size):
        group = list(range(start, min(start + size, len(names))))
        for cells in pl.concat(pl.read_ipc(io.BytesIO(data), columns=group) for data in packed):
            yield Table(cells.to_frame(), chunk.source, lines)


@dataclass(frozen=True)
class ColumnLearner:
    converter: Converter
    format: TableFormat

    def learn(self, column: Table, declared: str | None, is_target: bool) -> tuple[ColumnType, pl.Series]:
        """The type of a table of one column, and its values."""
        cells = column.frame.to_series()
        name = declared or self._infer(cells)
        if name in ("number", "date"):
            type = Number() if name == "number" else Date()
            # The distinct cells settle the notation for the whole column before any slice is read.
            values = self.converter.convert(column.filter(cells.is_first_distinct()), type)
            if not (is_target and not declared and name == "number" and are_classes(values)):
                return type, self._convert(column, type)
            name = "category"
        if name == "category" or (is_target and not declared and name == "text"):
            return self._labels(column)
        other = TypeAdapter[ColumnType](ColumnType).validate_python({"type": name})
        return other, self._convert(column, other)

    def with_notation(self, name: str, type: ColumnType) -> ColumnType:
        """Add what the file has shown of its numbers and dates, once all its columns are read."""
        if isinstance(type, Number):
            return type.clone(decimal=self.converter.numbers.learnt(name))
        return Date(day_first=self.converter.dates.learnt(name)) if isinstance(type, Date) else type

    def _infer(self, cells: pl.Series) -> str:
        if cells.dtype != pl.String:
            return "tokens"
        filled = blank_missing(cells, self.format).drop_nulls()
        return infer_type(filled) if len(filled) else "category"

    def _labels(self, column: Table) -> tuple[Category, pl.Series]:
        cells = column.frame.to_series()
        distinct = column.filter(cells.is_first_distinct())
        type = (
            learn_labels(distinct.frame.to_series(), self.format) if cells.dtype == pl.String else Category()
        )
        labels = pl.Enum(self.converter.convert(distinct, type).drop_nulls().unique().sort())
        return type, pl.concat(
            self.converter.convert(part, type).cast(labels) for part in column.slices(SLICE_ROWS)
        )

    def _convert(self, column: Table, type: ColumnType) -> pl.Series:
        return pl.concat(self.converter.convert(part, type) for part in column.slices(SLICE_ROWS))
