"""Settling the type of each column of a training table, and whether a network can learn from it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from layers.errors import InputError
from trainer.data.column_types import Category, ColumnType, File, Number, Text, Tokens
from trainer.readers.tables.cells.columns import Column, quote_cell
from trainer.readers.tables.cells.conversion import Converter
from trainer.readers.tables.cells.labels import learn_labels, na_is_a_code
from trainer.readers.tables.inference import (
    FEW_VALUES,
    NEARLY_ALL,
    FilledCells,
    Inference,
    are_whole,
    infer_type,
    learn_date,
    learn_number,
    learn_vector,
)
from trainer.readers.tables.names import is_identifier_name, names_classes, names_codes, names_saved_index

MIN_ROWS_TO_JUDGE = 10
"""A column whose values nearly all differ is left out only if it has at least this many rows.

In fewer rows, the values of a real category may all differ too.
"""
ALWAYS_CLASSES = 5
"""A target of whole numbers with at most this many distinct values is classes, whatever its name."""
MAX_SCATTERED_CLASSES = 10
MIN_ROWS_PER_CLASS = 5
IDENTIFIER, ALL_DIFFERENT = "it is an identifier", "nearly every row has its own value"


@dataclass(frozen=True)
class LearntColumn:
    type: ColumnType
    values: pl.Series | None
    """The converted column, or None if nothing will use it."""
    evidence: str | None = None
    left_out: str | None = None
    """Why the network should not read the column; None if it should."""
    may_count_rows: bool = False
    """Whether the column may only number the rows: it holds bare whole numbers, and no setting names it."""


@dataclass(frozen=True)
class ColumnLearner:
    converter: Converter
    file_types: Mapping[str, ColumnType]
    """The types that the file declares, by column name. Those of the settings override them."""

    def learn(self, column: Column, declared: str | None, *, is_target: bool, is_named: bool) -> LearntColumn:
        """Choose a column's type and convert it. A column may be left out unless a setting names it (`is_named`)."""
        cells = FilledCells(column, self.converter.marks.difference(self._get_file_labels(column.name)))
        file_type = self.file_types.get(column.name)
        if declared is not None:
            found = self._learn_declared(cells, declared, is_target)
        elif file_type is not None:
            found = self._follow_file_type(cells, file_type, is_target)
        else:
            found = infer_type(cells, self.converter.format, is_target=is_target)
        if not isinstance(found.type, Category):
            values = self.converter.convert(column, found.type, learning=True)
            if not is_named and values.null_count() == len(values):
                return LearntColumn(found.type, None, left_out="it is empty")
            if declared is None and _are_bare_whole_numbers(found.type, values):
                if is_target and file_type is None:
                    found = _infer_integer_target(values, column)
                elif not is_named:
                    found = _infer_codes_by_name(values) or found
                    if isinstance(found.type, Number):
                        return LearntColumn(found.type, values, found.evidence, may_count_rows=True)
            if not isinstance(found.type, Category):
                return LearntColumn(found.type, values, found.evidence)
        return self._learn_category(cells, found, is_target, is_named)

    def _get_file_labels(self, name: str) -> list[str]:
        """The labels that the file declares for a column. Each stands as it is, even `NA`, or `no` beside `No`."""
        type = self.file_types.get(name)
        return type.spellings if isinstance(type, Category) else []

    def _follow_file_type(self, cells: FilledCells, type: ColumnType, is_target: bool) -> Inference:
        """Take a column for what its file declares. Its cells tell whether strings are text, labels or paths."""
        if not isinstance(type, Text):
            return Inference(type, "as the file declares" if is_target else None)
        found = infer_type(cells, self.converter.format, is_target=is_target)
        if isinstance(found.type, Text | Category | File):
            return found
        return Inference(Category(), "the file declares strings")

    def _learn_declared(self, cells: FilledCells, name: str, is_target: bool) -> Inference:
        if name == "vector":
            return learn_vector(cells)
        if name == "number":
            return learn_number(cells, self.converter.format, is_target=is_target)
        if name == "date":
            return learn_date(cells, self.converter.format)
        if name in ("category", "text") and is_target and isinstance(cells.column.cells.dtype, pl.List):
            return Inference(Tokens())
        plain: dict[str, ColumnType] = {"category": Category(), "text": Text(), "tokens": Tokens()}
        return Inference(plain.get(name) or File(type=name))

    def _learn_category(
        self, cells: FilledCells, found: Inference, is_target: bool, is_named: bool
    ) -> LearntColumn:
        column, format = cells.column, self.converter.format
        if isinstance(column.cells.dtype, pl.List):
            return LearntColumn(found.type, self.converter.convert(column, found.type))
        left_out = None if is_named else _find_reason_to_leave_out(cells, found.are_codes)
        if left_out and len(cells.counts) == cells.rows:
            return LearntColumn(found.type, None, left_out=left_out)
        pairs = zip(column.distinct.cells.to_list(), column.distinct.counts.tolist(), strict=True)
        counts = {cell: count for cell, count in pairs if cell is not None}
        if labels := self._get_file_labels(column.name):
            format = format.model_copy(update={"not_missing": [*format.not_missing, *labels]})
        keep_na = "NA" in counts and not labels and self._na_is_a_label(cells, is_target)
        match_case = format.match_case or left_out is not None or is_identifier_name(column.name)
        match_case |= len(set(map(str.casefold, labels))) < len(set(labels))
        type = learn_labels(counts, column.cells.dtype, format, match_case=match_case, keep_na=keep_na)
        values = self.converter.convert(column, type)
        notes = [found.evidence] if found.evidence else []
        if keep_na:
            notes.append("`NA` is a label among other short codes")
        if not match_case and (recased := _find_recased_label(cells, type)):
            notes.append(f"{quote_cell(recased)} is one label in any letter case")
        return LearntColumn(type, values, "; ".join(notes) or None, left_out)

    def _na_is_a_label(self, cells: FilledCells, is_target: bool) -> bool:
        """Whether `NA` is a label of this column and not a missing value. Raise `InputError` for a doubtful target.

        An input learns the same either way, but a target's rows would be dropped or given a false class.
        """
        format, name = self.converter.format, cells.column.name
        if "NA" in (*format.missing, *format.not_missing) or not na_is_a_code(cells.counts):
            return False
        others = (each for each in self.converter.first_rows if each.dtype == pl.String and each.name != name)
        if is_target and any((other == "NA").any() for other in others):
            raise InputError(
                f"`NA` in column `{name}` may be a label like the others, or a missing value",
                fix="add it to `data.format.not_missing` or to `data.format.missing`",
                place=cells.place("NA"),
            )
        return True


def choose_identifier(left_out: Mapping[str, str]) -> str | None:
    """Choose the column that best names each row, among those `left_out` (given with their reasons)."""
    names = [
        name
        for name, reason in left_out.items()
        if reason == IDENTIFIER or (reason == ALL_DIFFERENT and name.casefold().endswith("id"))
    ]
    # A column that is named as an identifier comes before codes, and a frame's saved index comes last.
    return min(names, key=lambda name: (names_saved_index(name), not is_identifier_name(name)), default=None)


def _are_bare_whole_numbers(type: ColumnType, values: pl.Series) -> bool:
    is_bare = isinstance(type, Number) and not (type.unit or type.abbreviated or type.clock)
    return is_bare and are_whole(values)


def _drop_missing(values: pl.Series) -> NDArray[np.float64]:
    array: NDArray[np.float64] = values.to_numpy()
    return array[~np.isnan(array)] if values.has_nulls() else array


def _infer_integer_target(values: pl.Series, column: Column) -> Inference:
    """Decide whether a target of whole numbers is classes or a quantity, by their count, the name, and their spread."""
    distinct, counts = np.unique(_drop_missing(values), return_counts=True)
    found = f"{len(distinct):,} different whole numbers"
    if len(distinct) <= ALWAYS_CLASSES:
        return Inference(Category(), f"only {found}")
    repeat = counts.sum() >= 2 * len(distinct)
    named_as_classes = names_classes(column.name)
    if named_as_classes and repeat:
        return Inference(Category(), f"{found}, named as classes")
    if named_as_classes is False:
        return Inference(Number(), f"{found}, named as a quantity" if len(distinct) <= FEW_VALUES else None)
    span = distinct[-1] - distinct[0] + 1
    if len(distinct) <= FEW_VALUES:
        are_round = not (distinct % 5).any()
        if span <= 2 * len(distinct) or (len(distinct) <= MAX_SCATTERED_CLASSES and repeat and not are_round):
            return Inference(Category(), f"only {found}")
        return Inference(Number(), f"{found}, far apart")
    are_even = counts.min() >= counts.mean() / 4 and counts.mean() >= MIN_ROWS_PER_CLASS
    if distinct[0] in (0, 1) and span == len(distinct) and are_even:
        raise InputError(
            f"the target `{column.name}` has each number from {distinct[0]:.0f} to {distinct[-1]:.0f} about "
            "equally often, so it may be classes or a quantity",
            fix="make it a `category` or a `number` in `data.types`",
            place=column.place(0),
        )
    return Inference(Number())


def _infer_codes_by_name(values: pl.Series) -> Inference | None:
    """Take whole numbers as labels if the column is named as an identifier or a code. Return None to keep numbers."""
    if names_codes(values.name):
        return Inference(Category(), "whole numbers, named as codes")
    if not is_identifier_name(values.name):
        return None
    if names_saved_index(values.name) and 2 * values.n_unique() <= values.count():
        return None
    return Inference(Category(), "whole numbers, named as an identifier")


def _find_reason_to_leave_out(cells: FilledCells, are_codes: bool) -> str | None:
    distinct, rows = len(cells.counts), cells.rows
    if not rows:
        return "it is empty"
    if 2 * distinct > rows and (
        is_identifier_name(cells.column.name) or (are_codes and distinct > FEW_VALUES)
    ):
        return IDENTIFIER
    if rows >= MIN_ROWS_TO_JUDGE and distinct > NEARLY_ALL * rows:
        return ALL_DIFFERENT
    return None


def _find_recased_label(cells: FilledCells, type: Category) -> str | None:
    """Find a label that the column also writes in another letter case, as an example for the user."""
    spellings = {label.casefold(): label for label in type.spellings}
    others = cells.counts.keys() - set(type.spellings)
    return min((spellings[cell.casefold()] for cell in others if cell.casefold() in spellings), default=None)
