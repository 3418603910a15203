"""Missing marks, and category labels that match however a file spells them."""

import re
import typing
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Decimal

import polars as pl

from trainer.config.table_format import TableFormat
from trainer.data.column_types import Category, LabelDtype

MISSING_MARKS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "Null", "null", "(null)", "\\N", "?"),
    *("#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
WORDLIKE_MARKS = ("None", "none", "NONE", "nil", "missing", "Missing", "-", "--", "\u2013", "\u2014", ".")
"""Cells that usually mean a missing value. In a column of non-numeric labels, those seen in training are labels."""

NUMERIC_LABEL = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?|(?i:true|false)")
INTEGER_LABEL = re.compile(r"0|-?[1-9][0-9]{0,17}")
REGION_CODES = {"APAC", "EMEA", "LATAM", "APJ", "MEA", "ANZ"}


def collect_missing_marks(format: TableFormat, keep: Collection[str] = ()) -> frozenset[str]:
    """The cells that mean a missing value: the usual marks except those in `keep`, and `data.format.missing`."""
    usual = frozenset((*MISSING_MARKS, *WORDLIKE_MARKS)).difference(keep, format.not_missing)
    return usual.union(mark + zeros for mark in format.missing for zeros in ("", ".0", ".00", ",0", ",00"))


def na_is_a_code(labels: Collection[str]) -> bool:
    """Whether `NA` looks like one of a column's labels, because all are short codes in capitals, such as `EU`."""
    return (
        all(re.fullmatch("[A-Z]{2,5}", label) for label in labels)
        and any(len(label) == 2 or label in REGION_CODES for label in labels)
        and not {"YES", "NO"} >= set(labels)
    )


def learn_labels(
    counts: Mapping[str, int], dtype: pl.DataType, format: TableFormat, *, match_case: bool, keep_na: bool
) -> Category:
    """Build a column's `Category`, choosing one spelling for each label.

    `counts` says how often each cell occurs, in the order of the file.
    """
    marks = collect_missing_marks(format)
    has_words = any(cell not in marks and not NUMERIC_LABEL.fullmatch(cell) for cell in counts)
    kept = [*(WORDLIKE_MARKS if has_words else ()), *(["NA"] if keep_na else [])]
    marks = collect_missing_marks(format, kept)
    numeric: dict[str, str] = {}
    words: dict[str, str] = {}
    for cell in counts:
        if cell not in marks and NUMERIC_LABEL.fullmatch(cell):
            numeric.setdefault(_normalize_number(cell), cell)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        if cell not in marks and not NUMERIC_LABEL.fullmatch(cell):
            label = unicodedata.normalize("NFC", cell)
            words.setdefault(label if match_case else _fold_case(label), label)
    spellings = sorted([*numeric.values(), *words.values()])
    return Category(spellings=spellings, match_case=match_case, dtype=_choose_label_dtype(spellings, dtype))


def limit_labels(type: Category, values: pl.Series) -> Category:
    """Remove from a category's stored spellings the labels that are not in `values`, the training rows.

    This keeps the labels of held-out rows out of the checkpoint. Numeric labels and missing-value marks always stay.
    """
    labels = values.explode() if isinstance(values.dtype, pl.List) else values
    kept = {*labels.unique().to_list(), *MISSING_MARKS, *WORDLIKE_MARKS}
    spellings = [label for label in type.spellings if label in kept or NUMERIC_LABEL.fullmatch(label)]
    return type.model_copy(update={"spellings": spellings})


def as_training_dtype(labels: pl.Series, category: Category) -> pl.Series:
    """Cast labels, or lists of labels, to the dtype of the training column, such as integers or booleans."""

    def cast(label: pl.Expr) -> pl.Expr:
        text = label.cast(pl.String)
        if category.dtype == "Boolean":
            return text.str.to_lowercase() == "true"
        return text.cast(getattr(pl, category.dtype))

    if category.dtype == "String" and labels.dtype == pl.String:
        return labels
    is_list = isinstance(labels.dtype, pl.List)
    typed = pl.first().list.eval(cast(pl.element())) if is_list else cast(pl.first())
    return labels.to_frame().select(typed).to_series()


class LabelReader:
    """Reads cells as labels in their training spelling."""

    def __init__(self, category: Category, format: TableFormat) -> None:
        self._spellings = set(category.spellings)
        numeric = [label for label in category.spellings if NUMERIC_LABEL.fullmatch(label)]
        self._by_form = {_normalize_number(label): label for label in numeric}
        self._by_value = {_as_decimal(label): label for label in sorted(numeric, key=len, reverse=True)}
        self._by_letters = {} if category.match_case else {_fold_case(s): s for s in category.spellings}
        recased = [mark for mark in WORDLIKE_MARKS if mark.casefold() in self._by_letters]
        self._marks = collect_missing_marks(format, self._spellings.union(recased))

    def __call__(self, cells: pl.Series) -> pl.Series:
        return pl.Series(cells.name, map(self.read, cells.to_list()), pl.String)

    def read(self, cell: str | None) -> str | None:
        """The label that a cell stands for, or None if the cell is missing."""
        if cell is None or cell in self._marks:
            return None
        if cell in self._spellings:
            return cell
        if NUMERIC_LABEL.fullmatch(cell):
            return self._by_form.get(_normalize_number(cell)) or self._by_value.get(_as_decimal(cell), cell)
        label = unicodedata.normalize("NFC", cell)
        return self._by_letters.get(_fold_case(label), label)


def _fold_case(label: str) -> str:
    """Fold a label's letter case, unless the label has only one letter, as `a`, `B+` and the genotype `Aa` do."""
    folded = label.casefold()
    return folded if len({char for char in folded if char.isalpha()}) > 1 else label


def _normalize_number(label: str) -> str:
    """Normalize a numeric label so that `1.0` matches `1` and `TRUE` matches `true`, but `01` does not match `1`."""
    return re.sub(r"[.,]00?$", "", label.lower())


def _as_decimal(label: str) -> Decimal:
    return Decimal({"true": "1", "false": "0"}.get(label.lower(), label.replace(",", ".")))


def _choose_label_dtype(labels: list[str], dtype: pl.DataType) -> LabelDtype:
    """Choose the dtype of labels: the column's own if that is an integer, or else one that loses no spelling."""
    if dtype.is_integer() and str(dtype) in typing.get_args(LabelDtype):
        return typing.cast(LabelDtype, str(dtype))
    if not labels:
        return "String"
    if all(label.lower() in ("true", "false") for label in labels):
        return "Boolean"
    if all(map(INTEGER_LABEL.fullmatch, labels)):
        return "Int64"
    if all(re.fullmatch(r"-?\d+\.\d+", label) and repr(float(label)) == label for label in labels):
        return "Float64"
    return "String"
