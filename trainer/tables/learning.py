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

ANY_TYPE = TypeAdapter[ColumnType](ColumnType)
COLUMN_GROUPS = 32
"""Columns are unpacked a share at a time: few for the sake of memory, but not one by one in a wide table."""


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
        chosen_for_target = is_target and not declared
        if chosen_for_target and name == "text":
            name = "category"
        type = ANY_TYPE.validate_python({"type": name})
        if cells.dtype != pl.String or not isinstance(type, Number | Date | Category):
            return type, self.converter.convert(column, type)
        distinct = column.filter(cells.is_first_distinct())
        type, values = self._read_distinct(distinct, type, chosen_for_target)
        if len(values) == len(cells):
            return type, values
        return type, cells.replace_strict(distinct.frame.to_series(), values, return_dtype=values.dtype)

    def with_notation(self, name: str, type: ColumnType) -> ColumnType:
        """Add what the file has shown of its numbers and dates, once all its columns are read."""
        if isinstance(type, Number):
            return type.clone(decimal=self.converter.numbers.learnt(name))
        return Date(day_first=self.converter.dates.learnt(name)) if isinstance(type, Date) else type

    def _infer(self, cells: pl.Series) -> str:
        filled = (blank_missing(cells, self.format) if cells.dtype == pl.String else cells).drop_nulls()
        return infer_type(filled) if len(filled) else "category"

    def _read_distinct(
        self, distinct: Table, type: Number | Date | Category, may_be_classes: bool
    ) -> tuple[ColumnType, pl.Series]:
        if not isinstance(type, Category):
            values = self.converter.convert(distinct, type)
            if not (may_be_classes and isinstance(type, Number) and are_classes(values)):
                return type, values
        category = learn_labels(distinct.frame.to_series(), self.format)
        labels = self.converter.convert(distinct, category)
        return category, labels.cast(pl.Enum(labels.drop_nulls().unique().sort()))
