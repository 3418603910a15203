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
"""With fewer rows, even the values of a true category may all differ."""
ALWAYS_CLASSES = 5
"""A target with no more whole values than this is classes, whatever its name."""
MAX_SCATTERED_CLASSES = 10
MIN_ROWS_PER_CLASS = 5
IDENTIFIER, ALL_DIFFERENT = "it is an identifier", "nearly every row has its own value"


@dataclass(frozen=True)
class LearntColumn:
    type: ColumnType
    values: pl.Series | None
    """None for a column that is of no further use."""
    evidence: str | None = None
    left_out: str | None = None
    """Why the network should not read the column."""
    may_count_rows: bool = False
    """Whether it holds bare whole numbers that the run file does not name. Only the targets can tell what they are."""


@dataclass(frozen=True)
class ColumnLearner:
    converter: Converter

    def learn(self, column: Column, declared: str | None, *, is_target: bool, is_named: bool) -> LearntColumn:
        """Type and read a column. One that the run file does not name may be left out."""
        cells = FilledCells(column, self.converter.marks)
        if declared is None:
            found = infer_type(cells, self.converter.format, is_target=is_target)
        else:
            found = self._as_declared(cells, declared, is_target)
        if not isinstance(found.type, Category):
            values = self.converter.convert(column, found.type, learning=True)
            if not is_named and values.null_count() == len(values):
                return LearntColumn(found.type, None, left_out="it is empty")
            if declared is None and _are_bare_whole_numbers(found.type, values):
                if is_target:
                    found = _target_of_whole_numbers(values, column)
                elif not is_named:
                    found = _codes_by_name(values) or found
                    if isinstance(found.type, Number):
                        return LearntColumn(found.type, values, found.evidence, may_count_rows=True)
            if not isinstance(found.type, Category):
                return LearntColumn(found.type, values, found.evidence)
        return self._category(cells, found, is_target, is_named)

    def _as_declared(self, cells: FilledCells, name: str, is_target: bool) -> Inference:
        if name == "vector":
            return learn_vector(cells)
        if name == "number":
            return learn_number(cells, self.converter.format, is_target=is_target)
        if name == "date":
            return learn_date(cells, self.converter.format)
        if name == "category" and is_target and isinstance(cells.column.cells.dtype, pl.List):
            return Inference(Tokens())
        plain: dict[str, ColumnType] = {"category": Category(), "text": Text(), "tokens": Tokens()}
        return Inference(plain.get(name) or File(type=name))

    def _category(
        self, cells: FilledCells, found: Inference, is_target: bool, is_named: bool
    ) -> LearntColumn:
        column, format = cells.column, self.converter.format
        if isinstance(column.cells.dtype, pl.List):
            return LearntColumn(found.type, self.converter.convert(column, found.type))
        left_out = None if is_named else _reason_to_leave_out(cells, found.are_codes)
        if left_out and len(cells.counts) == cells.rows:
            return LearntColumn(found.type, None, left_out=left_out)
        pairs = zip(column.distinct.cells.to_list(), column.distinct.counts.tolist(), strict=True)
        counts = {cell: count for cell, count in pairs if cell is not None}
        keep_na = "NA" in counts and self._na_is_a_label(cells, is_target)
        match_case = format.match_case or left_out is not None or is_identifier_name(column.name)
        type = learn_labels(counts, column.cells.dtype, format, match_case=match_case, keep_na=keep_na)
        values = self.converter.convert(column, type)
        notes = [found.evidence] if found.evidence else []
        if keep_na:
            notes.append("`NA` is a label among other short codes")
        if not match_case and (recased := _recased(cells, type)):
            notes.append(f"{quote_cell(recased)} is one label in any letter case")
        return LearntColumn(type, values, "; ".join(notes) or None, left_out)

    def _na_is_a_label(self, cells: FilledCells, is_target: bool) -> bool:
        """An input learns the same either way, but a target's rows would be dropped or given a false class."""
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
    """Of the columns that were left out, with their reasons, the one that is best suited to name each row."""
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


def _filled(values: pl.Series) -> NDArray[np.float64]:
    array: NDArray[np.float64] = values.to_numpy()
    return array[~np.isnan(array)] if values.has_nulls() else array


def _target_of_whole_numbers(values: pl.Series, column: Column) -> Inference:
    """Classes or a quantity: by the count of values, then by the name, then by how the values lie."""
    distinct, counts = np.unique(_filled(values), return_counts=True)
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


def _codes_by_name(values: pl.Series) -> Inference | None:
    """Whole numbers are labels under the name of an identifier or a code. `row` may also be a position."""
    if names_codes(values.name):
        return Inference(Category(), "whole numbers, named as codes")
    if not is_identifier_name(values.name):
        return None
    if names_saved_index(values.name) and 2 * values.n_unique() <= values.count():
        return None
    return Inference(Category(), "whole numbers, named as an identifier")


def _reason_to_leave_out(cells: FilledCells, are_codes: bool) -> str | None:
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


def _recased(cells: FilledCells, type: Category) -> str | None:
    """A label that the column also writes in another letter case."""
    spellings = {label.casefold(): label for label in type.spellings}
    others = cells.counts.keys() - set(type.spellings)
    return min((spellings[cell.casefold()] for cell in others if cell.casefold() in spellings), default=None)
