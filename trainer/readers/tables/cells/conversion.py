"""Turning one file's columns into values of their types. Text is read once for each distinct cell."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.column_types import (
    Category,
    ColumnType,
    Date,
    File,
    Number,
    RawText,
    Text,
    Tokens,
    Vector,
    Verbatim,
)
from trainer.readers.tables.cells.columns import Column, as_text, quote_cell
from trainer.readers.tables.cells.dates import DATE_HINT, read_dates
from trainer.readers.tables.cells.labels import LabelReader, collect_missing_marks
from trainer.readers.tables.cells.notation import Notation
from trainer.readers.tables.cells.numbers import read_numbers
from trainer.readers.tables.cells.vectors import read_vectors
from trainer.readers.tables.cells.zones import restore_zone
from trainer.readers.tables.files.opening import RawTable

WITNESS_ROWS = 5_000
"""How many rows of a file's other columns are consulted when one column's notation is in doubt."""
DECIMAL_MARKS: dict[str | None, str] = {",": ".", ";": ","}
"""The decimal mark that spreadsheets write, by the separator of the CSV file."""
NUMERIC_MARK = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?")


class Converter:
    """Converts the columns of one file, and remembers from chunk to chunk how the file writes its values."""

    def __init__(
        self, raw: RawTable, first_rows: pl.DataFrame, format: TableFormat, *, follows_training: bool = False
    ) -> None:
        """Set up conversion. With `follows_training`, columns keep the decimal mark and date order of training."""
        self.format = format
        self.marks = collect_missing_marks(format)
        self.first_rows = first_rows.head(WITNESS_ROWS)
        self.numbers = Notation[str](
            "number",
            {".": "a decimal point", ",": "a decimal comma"},
            partial(read_numbers, type=Number()),
            format.decimal,
            'set `data.format.decimal` to "." or ","',
            partial(_find_witnesses, self.first_rows, self.marks, re.compile(r"[.,]\d")),
        )
        self.dates = Notation[bool](
            "date",
            {True: "the day first", False: "the month first"},
            partial(read_dates, type=Date()),
            format.day_first,
            "set `data.format.day_first` to true or false",
            partial(_find_witnesses, self.first_rows, self.marks, DATE_HINT),
        )
        self.numbers.chosen.update(dict.fromkeys(raw.stored_numbers, "."))
        self.separator = raw.separator
        self._follows_training = follows_training
        self._zones = raw.zones
        self._is_file = bool(raw.paths)
        self._label_readers: dict[str, LabelReader] = {}

    def convert(self, column: Column, type: ColumnType, *, learning: bool = False) -> pl.Series:
        """Convert a column to values of `type`. Labels come as an Enum.

        `learning` is true for a training column, whose type has no notation yet.
        """
        cells = column.cells
        if isinstance(cells.dtype, pl.List) and not isinstance(type, Tokens | Vector):
            problem = f"column `{column.name}` holds lists, so it cannot be read as `{type.type}`"
            raise InputError(problem, fix="put one value in each cell", place=column.place(0))
        match type:
            case Number() if holds_numbers(cells.dtype):
                return self._convert_typed_numbers(column, type)
            case Number():
                return self._parse_numbers(column, type, learning)
            case Date():
                return self._convert_dates(column, type)
            case Verbatim():
                return self._keep_verbatim(column)
            case Category():
                return self._convert_labels(column, type)
            case Text():
                return as_text(cells)
            case Tokens() if isinstance(cells.dtype, pl.List):
                # A blank token keeps its place, so that tags stay aligned with words.
                return cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null(""))
            case RawText():
                return as_text(cells)
            case Tokens():
                return as_text(cells).str.extract_all(r"\S+")
            case Vector():
                return read_vectors(column, type, self.marks)
            case File() if cells.dtype == pl.Binary:
                return cells
            case File():
                return column.rows.resolve_paths(self.blank_missing(as_text(cells)))

    def settle_decimal_marks(self, types: Mapping[str, Number]) -> None:
        """Fix each column's decimal mark from the settings or from training, before its cells can suggest another."""
        for name, type in types.items():
            if self._is_settled(mark := self.format.decimal or type.decimal):
                self.numbers.chosen.setdefault(name, mark or ".")

    def _is_settled(self, convention: object) -> bool:
        """Whether a column read after training has a fixed decimal mark or date order, which its cells cannot change.

        `convention` is the mark or order known from training or the settings. If it is None, a file's cells may still
        decide, since one program wrote them all. Rows passed in memory may not.
        """
        return self._follows_training and (convention is not None or not self._is_file)

    def blank_missing(self, cells: pl.Series) -> pl.Series:
        """Replace the missing marks in a column of text, such as `NA`, with nulls."""
        return _blank_marks(cells, self.marks)

    def _convert_typed_numbers(self, column: Column, type: Number) -> pl.Series:
        cells = column.cells
        if cells.dtype == pl.Float32 and type.float32_as_printed:
            cells = as_text(cells)
        if cells.dtype == pl.Time:
            cells = cells.cast(pl.Duration("ns"))
        if isinstance(cells.dtype, pl.Duration):
            cells = cells.dt.total_seconds(fractional=True)
        values = cells.cast(pl.Float64)
        array = values.to_numpy()
        marks = [float(mark) for mark in self.format.missing if NUMERIC_MARK.fullmatch(mark)]
        marks += [float(mark) for mark in ("inf", "-inf") if mark in self.format.missing]
        if marks:
            stored = np.array(marks, np.float32 if cells.dtype == pl.Float32 else np.float64)
            array = np.where(np.isin(array, stored), np.nan, array)
        if np.count_nonzero(np.isfinite(array)) == len(values) - values.null_count():
            return values
        return _require_finite(pl.Series(column.name, array, nan_to_null=True), column)

    def _parse_numbers(self, column: Column, type: Number, learning: bool) -> pl.Series:
        cells = self.blank_missing(column.distinct.cells)
        readings = read_numbers(cells, type)
        if self._is_settled(self.format.decimal or type.decimal):
            mark = self._choose_settled_mark(cells, type, self.numbers.chosen[column.name])
            values = self.numbers.follow(column, cells, readings, mark, allow_other=True)
            return _require_finite(column.distinct.spread(values), column)
        fallback = type.decimal
        if fallback is None and not self._points_may_group(cells, readings, learning):
            fallback = "."
        return _require_finite(
            column.distinct.spread(self.numbers.choose(column, cells, readings, fallback)), column
        )

    def _choose_settled_mark(self, cells: pl.Series, type: Number, stored: str) -> str | None:
        """The decimal mark for a column read after training, or None if a cell such as `1,234` must be refused."""
        if self.format.decimal:
            return stored
        marks = [mark for mark in ".," if cells.str.contains(mark, literal=True).any()]
        if type.decimal is None:
            return None if "," in marks else stored
        if self.separator != type.separator and DECIMAL_MARKS.get(self.separator, stored) != stored:
            # The file was saved in another country than training's, so a cell's only mark is its decimal mark.
            return marks[0] if len(marks) == 1 else None
        return stored

    def _points_may_group(self, cells: pl.Series, readings: Mapping[str, pl.Series], learning: bool) -> bool:
        """Whether the point in a cell such as `1.250` may be a thousands separator."""
        if self.separator == ";" or cells.str.contains(",", literal=True).any():
            return True  # both hint at a country that writes 1.234,5
        if not learning:
            return False
        pointless = readings["."].filter(~cells.str.contains(".", literal=True))
        if not (pointless > 0).any() or (pointless.abs() >= 1000).any():
            return False
        # A program that writes `987` beside `1.125` would not write `1.250`, unless the point groups digits.
        return self.separator != "," or cells.str.contains(r"\.\d\d0").any()

    def _convert_dates(self, column: Column, type: Date) -> pl.Series:
        cells = column.cells
        if not isinstance(cells.dtype, pl.Date | pl.Datetime):
            text = self.blank_missing(column.distinct.cells)
            return column.distinct.spread(self._parse_dates(column, text, type))
        moments = cells.cast(pl.Datetime("us"))
        if self.format.missing:
            marks = read_dates(pl.Series(self.format.missing), type)[bool(self.format.day_first)].drop_nulls()
            moments = moments.set(moments.is_in(marks.implode()).fill_null(False), None)
        return moments

    def _keep_verbatim(self, column: Column) -> pl.Series:
        cells = column.cells
        if isinstance(cells.dtype, pl.Datetime) and column.name in self._zones:
            return restore_zone(cells, self._zones[column.name])
        return self.blank_missing(as_text(cells)) if isinstance(cells.dtype, pl.Categorical) else cells

    def _parse_dates(self, column: Column, cells: pl.Series, type: Date) -> pl.Series:
        readings = read_dates(cells, type)
        day_first = type.day_first if self.format.day_first is None else self.format.day_first
        if self._is_settled(day_first):
            return self.dates.follow(column, cells, readings, day_first, allow_other=False)
        return self.dates.choose(column, cells, readings, type.day_first)

    def _convert_labels(self, column: Column, type: Category) -> pl.Series:
        if column.name not in self._label_readers:
            self._label_readers[column.name] = LabelReader(type, self.format)
        labels = list(map(self._label_readers[column.name].read, column.distinct.cells.to_list()))
        dtype = pl.Enum(sorted({label for label in labels if label is not None}))
        return column.distinct.spread(pl.Series(column.name, labels, pl.String).cast(dtype))


def holds_numbers(dtype: pl.DataType) -> bool:
    """Whether values of `dtype` convert to numbers without parsing."""
    return dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Duration | pl.Time)


def _require_finite(values: pl.Series, column: Column) -> pl.Series:
    if len(infinite := np.flatnonzero(np.isinf(values.to_numpy()))):
        row = int(infinite[0])
        raise InputError(
            f"{quote_cell(str(column.cells[row]))} in column `{column.name}` is infinite",
            fix="correct it, or add it to `data.format.missing`",
            place=column.place(row),
        )
    return values


def _blank_marks(cells: pl.Series, marks: Collection[str]) -> pl.Series:
    return cells.set(cells.is_in(list(marks)).fill_null(False), None)


def _find_witnesses(rows: pl.DataFrame, marks: Collection[str], hint: re.Pattern[str]) -> Iterator[pl.Series]:
    """Yield each text column that has a cell matching `hint`, as evidence of the notation.

    As a method it would put the converter in a cycle, whose rows would stay in memory until the next collection.
    """
    for cells in rows:
        if cells.dtype == pl.String and any(cell and hint.search(cell) for cell in cells.to_list()):
            yield _blank_marks(cells, marks)
