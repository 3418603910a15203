"""The quick way to read numbers: a cast, for text such as `12` or `-0.5` that needs no parser."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from trainer.readers.tables.cells.numbers import GROUPED_BY_POINT

GLANCE_ROWS = 16
PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class PlainNumbers:
    """Casts columns of text to numbers where that is unambiguous and loses nothing.

    Columns with cells such as `007`, which may be a code, or only cells such as `1.234`, which may be 1234, stay text.
    """

    names: Collection[str]
    """The columns that may hold numbers."""
    missing_marks: Collection[str]
    decimal_marks: dict[str, str]
    """The decimal mark that each column has shown so far, by name. `cast` adds entries."""

    def cast(self, columns: list[pl.Series]) -> dict[str, pl.Series]:
        """Cast the columns that hold only plain numbers to integers or floats, and return those by name."""
        texts = {
            cells.name: cells for cells in columns if cells.dtype == pl.String and cells.name in self.names
        }
        texts = {
            n: cells
            for n, cells in texts.items()
            if all(map(PLAIN_NUMBER.fullmatch, self._sample_cells(cells)))
        }
        with_commas = {name for name, cells in texts.items() if self._has_decimal_commas(cells)}
        filled = pl.when(~pl.all().is_in(list(self.missing_marks)))
        texts |= _select_columns(
            texts, with_commas, filled.then(pl.all().str.replace_many({",": ".", ".": ","}))
        )
        numbers = _cast_entirely(texts)
        blanked = _select_columns(texts, texts.keys() - numbers, filled.then(pl.all()))
        # Marks with no number among them may be labels, such as `None`.
        numbers |= _cast_entirely(
            {n: cells for n, cells in blanked.items() if cells.null_count() < len(cells)}
        )

        # Integers must not be padded as codes are, and floats must rule out that the point groups thousands.
        whole = {name for name, values in numbers.items() if values.dtype == pl.Int64}
        unproven = [
            name
            for name in numbers.keys() - whole - self.decimal_marks.keys()
            if not any(map(_shows_point, self._sample_cells(texts[name])))
        ]
        cell = pl.all()
        is_padded = cell.str.starts_with("0") & (cell.str.len_bytes() > 1) | cell.str.starts_with("+")
        shows_point = cell.str.contains(".", literal=True) & ~cell.str.contains(GROUPED_BY_POINT)
        doubts = _select_columns(texts, whole, is_padded.any()) | _select_columns(
            texts, unproven, ~shows_point.any()
        )
        numbers = {
            name: values for name, values in numbers.items() if name not in doubts or not doubts[name][0]
        }
        self.decimal_marks.update(
            {name: "," if name in with_commas else "." for name in numbers.keys() - whole}
        )
        return numbers

    def restore_text(self, numbers: pl.Series) -> pl.Series:
        """Turn a column that `cast` made into text again, with the column's own decimal mark."""
        text = numbers.cast(pl.String).str.strip_suffix(".0")
        return text.str.replace(".", self.decimal_marks.get(numbers.name, "."), literal=True)

    def _sample_cells(self, cells: pl.Series) -> list[str]:
        return [
            cell for cell in cells.slice(0, GLANCE_ROWS).to_list() if cell and cell not in self.missing_marks
        ]

    def _has_decimal_commas(self, cells: pl.Series) -> bool:
        if cells.name in self.decimal_marks:
            return self.decimal_marks[cells.name] == ","
        return any("," in cell for cell in self._sample_cells(cells))


def _shows_point(cell: str) -> bool:
    return "." in cell and not re.match(GROUPED_BY_POINT, cell)


def _select_columns(
    columns: dict[str, pl.Series], names: Collection[str], result: pl.Expr
) -> dict[str, pl.Series]:
    """Compute an expression for each of the named columns, in one call."""
    if not names:
        return {}
    return pl.DataFrame([columns[name] for name in names]).select(result).to_dict()


def _cast_entirely(columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Cast columns to integers, or else to floats. Leave out any in which a filled cell gives no finite number."""
    numbers = {}
    for name, cells in columns.items():
        values = cells.cast(pl.Int64, strict=False)
        if values.null_count() > cells.null_count():
            values = cells.cast(pl.Float64, strict=False)
            if np.count_nonzero(np.isfinite(values.to_numpy())) < len(cells) - cells.null_count():
                continue
        numbers[name] = values
    return numbers
