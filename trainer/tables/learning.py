"""Settling the type of each column of a training table, and reading it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl
from pydantic import TypeAdapter

from trainer.tables.conversion import Converter
from trainer.tables.inference import are_classes, infer_type
from trainer.tables.labels import LabelReader, blank_missing, learn_labels
from trainer.tables.options import TableFormat
from trainer.tables.table import Table
from trainer.tables.types import Category, ColumnType, Date, Number

ANY_TYPE = TypeAdapter[ColumnType](ColumnType)
SLICE_ROWS = 50_000
COLUMN_GROUPS = 32
"""Columns are unpacked a share at a time: few for the sake of memory, but not one by one in a wide table."""


def whole_columns(chunks: Iterable[Table], names: Sequence[str]) -> Iterator[Table]:
    """Turn runs of rows into tables of one whole column each.

    A type can depend on a column's last cell, so all the text must be kept; it waits compressed.
    """
    size = math.ceil(len(names) / COLUMN_GROUPS)
    packed: dict[int, list[bytes]] = {start: [] for start in range(0, len(names), size)}
    runs = []
    for chunk in chunks:
        runs.append(chunk.lines)
        for start, parts in packed.items():
            group = chunk.frame[names[start : start + size]]
            parts.append(group.write_ipc(None, compression="zstd").getvalue())
    lines = pl.concat(runs, rechunk=True)
    for start in list(packed):
        for cells in pl.concat(map(pl.read_ipc, packed.pop(start))):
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
        if cells.dtype != pl.String:
            return type, self.converter.convert(column, type)
        if isinstance(type, Category):
            return self._labels(column)
        self.converter.study(column.slices(SLICE_ROWS), type)
        values = pl.concat(self.converter.convert(part, type) for part in column.slices(SLICE_ROWS))
        if chosen_for_target and isinstance(type, Number) and are_classes(values):
            return self._labels(column)
        return type, values

    def with_notation(self, name: str, type: ColumnType) -> ColumnType:
        """Add what the file has shown of its numbers and dates, once all its columns are read."""
        if isinstance(type, Number):
            return type.clone(decimal=self.converter.numbers.learnt(name))
        return Date(day_first=self.converter.dates.learnt(name)) if isinstance(type, Date) else type

    def _infer(self, cells: pl.Series) -> str:
        filled = (blank_missing(cells, self.format) if cells.dtype == pl.String else cells).drop_nulls()
        return infer_type(filled) if len(filled) else "category"

    def _labels(self, column: Table) -> tuple[Category, pl.Series]:
        parts = [part.frame.to_series() for part in column.slices(SLICE_ROWS)]
        distinct = pl.concat(part.unique(maintain_order=True) for part in parts).unique(maintain_order=True)
        category = learn_labels(distinct, self.format)
        read = LabelReader(category, self.format)
        labels = pl.Enum(read(distinct).drop_nulls().unique().sort())
        return category, pl.concat(read(part).cast(labels) for part in parts)
