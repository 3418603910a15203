"""Missing marks, and category labels that match however a file spells them."""

import re
from collections.abc import Iterable
from decimal import Decimal

import polars as pl

from trainer.tables.options import TableFormat
from trainer.tables.types import Category

MISSING_MARKS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "Null", "null", "(null)", "\\N", "?", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
WORDLIKE_MARKS = ("None", "none", "NONE", "nil", "missing", "Missing", "-", "--", "\u2013", "\u2014", ".")
"""Missing too, unless they occur in training among labels that are words."""

NUMERIC_LABEL = r"^([+-]?[0-9]+([.,][0-9]+)?|(?i:true|false))$"


def blank_missing(cells: pl.Series, format: TableFormat, keep: Iterable[str] = ()) -> pl.Series:
    """Turn missing marks into nulls, apart from those in `keep`."""
    marks = {*MISSING_MARKS, *WORDLIKE_MARKS}.difference(keep, format.not_missing)
    marks.update(mark + zeros for mark in format.missing for zeros in ("", ".0", ".00", ",0", ",00"))
    is_mark = cells.is_in(list(marks)).fill_null(False)
    return cells.set(is_mark, None) if is_mark.any() else cells


def learn_labels(distinct: pl.Series, format: TableFormat) -> Category:
    """Note the spellings to return later, given a column's distinct cells in order of appearance."""
    labels = blank_missing(distinct, format).drop_nulls()
    numeric = labels.filter(labels.str.contains(NUMERIC_LABEL))
    marks = [*format.not_missing, *(WORDLIKE_MARKS if len(numeric) < len(labels) else ())]
    first_spellings = {_form(label): label for label in numeric.reverse()}
    return Category(spellings=sorted({*first_spellings.values(), *distinct.filter(distinct.is_in(marks))}))


class LabelReader:
    """Reads a column's cells as labels in their training spelling."""

    def __init__(self, category: Category, format: TableFormat) -> None:
        self._format = format
        self._kept_marks = {*MISSING_MARKS, *WORDLIKE_MARKS}.intersection(category.spellings)
        numeric = [label for label in category.spellings if re.match(NUMERIC_LABEL, label)]
        self._by_form = {_form(label): label for label in numeric}
        self._by_value = {_value(label): label for label in sorted(numeric, key=len, reverse=True)}

    def __call__(self, cells: pl.Series) -> pl.Series:
        distinct = cells.unique()
        labels = blank_missing(distinct, self._format, self._kept_marks).str.normalize("NFC")
        if self._by_form:
            numeric = labels.filter(labels.str.contains(NUMERIC_LABEL)).unique()
            labels = labels.replace(numeric, pl.Series([self._spelling(n) for n in numeric], dtype=pl.String))
        return (
            cells
            if labels.equals(distinct)
            else cells.replace_strict(distinct, labels, return_dtype=pl.String)
        )

    def _spelling(self, label: str) -> str:
        return self._by_form.get(_form(label)) or self._by_value.get(_value(label), label)


def _form(label: str) -> str:
    """What is left of a label when `1.0` is `1` and `TRUE` is `true`, but `01` is not `1`."""
    return re.sub(r"[.,]00?$", "", label.lower())


def _value(label: str) -> Decimal:
    return Decimal({"true": "1", "false": "0"}.get(label.lower(), label.replace(",", ".")))
