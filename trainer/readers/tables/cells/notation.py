"""Choosing between two readings of a column: a decimal point or comma, the day or the month first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import polars as pl

from layers.errors import InputError
from trainer.readers.tables.cells.columns import Column, quote_cell

Convention = TypeVar("Convention")
Readings = Mapping[Convention, pl.Series]
"""Cells read by each of two conventions. A cell that a convention cannot read is null."""


@dataclass
class Notation(Generic[Convention]):
    """Chooses between two conventions for each column of a file: decimal point or comma, or day or month first.

    In a training file, the column's own cells decide if they can. Next come the user's setting, the file's other
    columns, and a fallback. The choice then holds for the rest of that column. Data read after training goes through
    `follow`, which applies the choice made in training.
    """

    noun: str
    names: Mapping[Convention, str]
    """The name of each convention in messages, such as "a decimal comma"."""
    parse: Callable[[pl.Series], Readings[Convention]]
    setting: Convention | None
    """The convention that `data.format` sets, if any."""
    remedy: str
    first_rows: Callable[[], Iterable[pl.Series]]
    """Gives the first rows of the file's text columns, which are consulted when one column is in doubt."""
    chosen: dict[str, Convention] = field(default_factory=dict)
    """The convention chosen so far for each column, by name."""

    def choose(
        self, column: Column, cells: pl.Series, readings: Readings[Convention], fallback: Convention | None
    ) -> pl.Series:
        """Choose a column's convention, and return its distinct `cells` as read by it. Missing cells must be null."""
        if column.name not in self.chosen:
            self._settle(column, readings, fallback)
        convention = self.chosen.get(column.name, next(iter(readings)))
        return self._require_read(column, cells, readings[convention], readings)

    def follow(
        self,
        column: Column,
        cells: pl.Series,
        readings: Readings[Convention],
        convention: Convention | None,
        *,
        allow_other: bool,
    ) -> pl.Series:
        """Read each cell by a `convention` that is already settled, so that no cell changes another's value.

        With `allow_other`, a cell that only the other convention can read is accepted, unless the column also has
        ambiguous cells. If `convention` is None, ambiguous cells are refused.
        """
        first, second = readings.values()
        disputed = (first != second).arg_true()
        if convention is None:
            if len(disputed):
                raise self._make_ambiguity_error(column, disputed[0])
            return self._require_read(column, cells, first.fill_null(second), readings)
        values, either = readings[convention], first.fill_null(second)
        if len(contrary := (values.is_null() & either.is_not_null()).arg_true()):
            if len(disputed) or not allow_other:
                raise self._make_mismatch_error(column, contrary[0], convention)
            values = either
        return self._require_read(column, cells, values, readings)

    def make_lookup(self) -> Callable[[str], Convention | None]:
        """Return a function from a column's name to its convention, such as its decimal mark.

        A column that has none gets the one on which all the other columns agree, or else None.
        """
        agreed = _find_unanimous(self.chosen.values())
        return lambda name: self.chosen.get(name, agreed)

    def _settle(self, column: Column, readings: Readings[Convention], fallback: Convention | None) -> None:
        if (shown := _find_best_reading(readings)) is not None:
            self.chosen[column.name] = shown
            return
        first, second = readings.values()
        disputed = (first != second).arg_true()
        if disputed.is_empty():
            return
        convention = self._shown_by_file if self.setting is None else self.setting
        convention = fallback if convention is None else convention
        if convention is None:
            raise self._make_ambiguity_error(column, disputed[0])
        self.chosen[column.name] = convention

    @cached_property
    def _shown_by_file(self) -> Convention | None:
        votes = []
        for cells in self.first_rows():
            readings = self.parse(cells)
            if (shown := _find_best_reading(readings)) is not None and readings[
                shown
            ].count() == cells.count():
                votes.append(shown)
        return _find_unanimous(votes)

    def _require_read(
        self, column: Column, cells: pl.Series, values: pl.Series, readings: Readings[Convention]
    ) -> pl.Series:
        if values.null_count() > cells.null_count():
            position = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise self._make_unreadable_error(
                column, position, any(r[position] is not None for r in readings.values())
            )
        return values

    def _make_ambiguity_error(self, column: Column, position: int) -> InputError:
        cell = quote_cell(column.distinct.cells[position])
        problem = f"{cell} in column `{column.name}` can be read as two different {self.noun}s"
        return InputError(problem, fix=self.remedy, place=column.locate_distinct(position))

    def _make_mismatch_error(self, column: Column, position: int, convention: Convention) -> InputError:
        cell = quote_cell(column.distinct.cells[position])
        problem = (
            f"{cell} in column `{column.name}` is not written with {self.names[convention]}, as in training"
        )
        fix = f"write it that way; if the whole file differs, {self.remedy}, or `data.format.notation` to `file`"
        return InputError(problem, fix=fix, place=column.locate_distinct(position))

    def _make_unreadable_error(self, column: Column, position: int, other_notation: bool) -> InputError:
        cell = quote_cell(column.distinct.cells[position])
        if other_notation:
            problem = f"{cell} is not written like the other {self.noun}s of column `{column.name}`"
            fix = f"write the whole column one way; if it is, {self.remedy}"
        else:
            problem = f"{cell} in column `{column.name}` is not a {self.noun}"
            fix = (
                "correct it, or add it to `data.format.missing`; add the first cell of a units or totals row "
                "to `data.format.skip_rows`; to train on labels, make the column a `category` in `data.types`"
            )
        return InputError(problem, fix=fix, place=column.locate_distinct(position))


def _find_best_reading(readings: Readings[Convention]) -> Convention | None:
    """The convention that can read more cells than the other, or None for a tie."""
    most = max(values.count() for values in readings.values())
    return _find_unanimous(convention for convention, values in readings.items() if values.count() == most)


def _find_unanimous(votes: Iterable[Convention]) -> Convention | None:
    distinct = set(votes)
    return distinct.pop() if len(distinct) == 1 else None
