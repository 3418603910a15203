"""Turning one file's columns of text into values of their types."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.tables.dates import read_dates
from trainer.tables.labels import LabelReader, blank_missing
from trainer.tables.notation import Notation
from trainer.tables.numbers import read_numbers
from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table
from trainer.tables.types import Category, ColumnType, Date, Image, Number, Text, Tokens


class Converter:
    """Converts the chunks of one file, and remembers from one to the next how the file writes its values."""

    def __init__(self, raw: RawTable, first_rows: pl.DataFrame, folder: Path, format: TableFormat) -> None:
        def columns() -> Iterator[pl.Series]:
            return (blank_missing(cells, format) for cells in first_rows if cells.dtype == pl.String)

        self.numbers = Notation[str](
            "number", read_numbers, format.decimal, 'set `data.format.decimal` to "." or ","', columns
        )
        self.dates = Notation[bool](
            "date", read_dates, format.day_first, "set `data.format.day_first` to true or false", columns
        )
        self.numbers.chosen.update({raw.header[position]: "." for position in raw.stored_numbers})
        self._points_may_group = raw.separator == ";"  # semicolons hint at a country that writes 1.234,5
        self._folder = folder.absolute()
        self._format = format
        self._label_readers: dict[str, LabelReader] = {}

    def study(self, parts: Iterable[Table], type: ColumnType) -> None:
        """Look through a whole column for its notation, before its first part is converted."""
        if isinstance(type, Number | Date):
            notation = self.numbers if isinstance(type, Number) else self.dates
            notation.study(self._blanked(part).frame.to_series() for part in parts)

    def convert(self, column: Table, type: ColumnType) -> pl.Series:
        """Read a table of one column."""
        cells = column.frame.to_series()
        if cells.dtype != pl.String and not isinstance(type, Tokens):
            problem = f"column `{cells.name}` holds lists, so it cannot be read as `{type.type}`"
            raise InputError(problem, fix="put one value in each cell", place=column.source)
        match type:
            case Number():
                return self._number(self._blanked(column), type)
            case Date():
                return self.dates.read(self._blanked(column), type.day_first)
            case Category():
                if cells.name not in self._label_readers:
                    self._label_readers[cells.name] = LabelReader(type, self._format)
                return self._label_readers[cells.name](cells)
            case Text():
                return cells
            case Tokens():
                if cells.dtype == pl.String:
                    return cells.str.extract_all(r"\S+")
                return cells.list.eval(pl.element().fill_null(""))  # so that tags stay aligned with words
            case Image():
                paths = [self._path(cell) if cell else None for cell in blank_missing(cells, self._format)]
                return pl.Series(cells.name, paths, pl.String)

    def _blanked(self, column: Table) -> Table:
        return replace(column, frame=blank_missing(column.frame.to_series(), self._format).to_frame())

    def _number(self, column: Table, type: Number) -> pl.Series:
        cells = column.frame.to_series()
        plain = not self._points_may_group and not cells.str.contains(",", literal=True).any()
        values = self.numbers.read(column, type.decimal or ("." if plain else None))
        if len(infinite := values.is_infinite().arg_true()):
            raise InputError(
                f"`{cells[infinite[0]]:.60}` in column `{cells.name}` is infinite",
                fix="correct it, or add it to `data.format.missing`",
                place=column.place(infinite[0]),
            )
        return values

    def _path(self, cell: str) -> str:
        return os.path.normpath(self._folder / cell.replace("\\", "/"))
