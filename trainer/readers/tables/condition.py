"""`data.where`: keeping the rows of a table that meet an SQL condition, while it is read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from layers.errors import InputError, suggestion
from trainer.data.column_types import Category, ColumnType, Date, Number
from trainer.data.table import Table
from trainer.readers.tables.cells.columns import Column, collect_columns
from trainer.readers.tables.cells.conversion import Converter
from trainer.readers.tables.cells.labels import as_training_dtype
from trainer.readers.tables.cells.plain_numbers import PlainNumbers
from trainer.readers.tables.files.header import fold_name
from trainer.readers.tables.files.opening import RawTable
from trainer.readers.tables.learning import ColumnLearner

KEY = ("data", "where")
DATE_LITERAL = re.compile(r"(?i)(\b(?:date|timestamp|datetime)\s*)?('\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?')")
TABLE_FUNCTION = re.compile(r"(?i)\bread_\w+")


class Condition:
    """A condition on the rows of one opened table. It compares numbers and dates as such, however written."""

    def __init__(self, text: str, raw: RawTable, declared: Mapping[str, str]) -> None:
        """`declared` holds the types of `data.types`. Other columns are typed by their first filled cells."""
        self._raw, self._declared = raw, declared
        self._types: dict[str, ColumnType] = {}
        # Polars opens the file of a table function while it parses, and a condition may come from a checkpoint.
        if any(name not in raw.header for name in TABLE_FUNCTION.findall(text)):
            raise _make_dependence_error()
        with self._explaining():
            self._expression = pl.sql_expr(DATE_LITERAL.sub(_mark_date, text))
        if not (names := self._expression.meta.root_names()):
            raise InputError("the condition names no column", fix="write one such as `age >= 18`", key=KEY)
        self._columns = {name: self._find_column(name) for name in names}

    def _find_column(self, name: str) -> str:
        header = self._raw.header
        if found := [
            each for each in (*{name}.intersection(header), *header) if fold_name(each) == fold_name(name)
        ]:
            return found[0]
        fix = f"{suggestion(name, header)}; put text in single quotes, and a name with spaces in double ones"
        raise InputError(f"{self._raw.source} has no column `{name}`", fix=fix, key=KEY)

    def read_chunks(self, names: Sequence[str]) -> Iterator[Table]:
        """Read the columns called `names` of the rows that meet the condition. The last chunk carries the notes."""
        latest, converter, seen, met = None, None, 0, 0
        for chunk in self._raw.read_chunks(list(dict.fromkeys([*names, *self._columns.values()]))):
            converter = converter or Converter(self._raw, chunk.frame, self._raw.format)
            kept = replace(chunk, frame=chunk.frame[names], notes=()).filter(self._test(chunk, converter))
            seen, met = seen + len(chunk.lines), met + len(kept.lines)
            if len(kept.lines):
                if latest:
                    yield latest
                latest = kept
        if latest is None:
            raise InputError(f"no row of {self._raw.source} meets the condition", fix="loosen it", key=KEY)
        yield replace(latest, notes=[*chunk.notes, f"{met:,} of {seen:,} rows meet `data.where`"])

    def _test(self, chunk: Table, converter: Converter) -> pl.Series:
        frame = pl.DataFrame({name: self._read(chunk, own, converter) for name, own in self._columns.items()})
        with self._explaining():
            if not self._expression.meta.is_row_separable(schema=frame.schema):
                raise _make_dependence_error()
            results = frame.select(self._expression).to_series()
        if results.dtype not in (pl.Boolean, pl.Null):
            raise InputError(
                "the condition is not true or false for each row", fix="compare with `=` or `>`", key=KEY
            )
        return results.cast(pl.Boolean).fill_null(False)

    def _read(self, chunk: Table, name: str, converter: Converter) -> pl.Series:
        cells = chunk.frame[name]
        if cells.dtype != pl.String:
            return cells
        filled = converter.blank_missing(cells)
        if name not in self._types and not filled.count():
            return pl.repeat(None, len(cells), eager=True)
        plain = PlainNumbers((), converter.marks, {})
        (column,) = collect_columns([replace(chunk, frame=cells.to_frame())], [name], plain)[1]
        match type := self._types.get(name) or self._learn(column, converter):
            case Number() | Date():
                return converter.convert(column, type)
            case Category(dtype="Boolean"):
                return as_training_dtype(filled, type)
            case Category():
                return cells.zip_with(cells.is_in(type.spellings, nulls_equal=True), filled)
        return cells

    def _learn(self, column: Column, converter: Converter) -> ColumnType:
        learner, name = ColumnLearner(converter, self._raw.declared_types), column.name
        self._types[name] = learner.learn(
            column, self._declared.get(name), is_target=False, is_named=True
        ).type
        return self._types[name]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except pl.exceptions.PolarsError as error:
            fix = "write SQL such as `age >= 18`, and dates as '2024-01-31'; `data.types` says which columns are text"
            raise InputError(f"the condition fails: {str(error).splitlines()[0]}", fix=fix, key=KEY) from None


def _mark_date(literal: re.Match[str]) -> str:
    """Say that a text such as '2024-01-01' is a date, as databases assume and polars does not."""
    return literal[0] if literal[1] else f"{'TIMESTAMP' if ':' in literal[2] else 'DATE'} {literal[2]}"


def _make_dependence_error() -> InputError:
    return InputError(
        "the condition must judge each row alone", fix="use no query, window or aggregate", key=KEY
    )
