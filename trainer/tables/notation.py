"""Choosing between two readings of a column: a decimal point or comma, the day or the month first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import polars as pl

from layers.errors import InputError
from trainer.tables.columns import Column, quoted

Convention = TypeVar("Convention")
Readings = Mapping[Convention, pl.Series]
"""Cells read by each of two conventions, or by just one if they plainly rule out the other."""


@dataclass
class Notation(Generic[Convention]):
    """How one file writes its numbers or its dates.

    A column's own cells decide first, then the user's setting, the file's other columns, and a fallback.
    The choice then holds for the rest of that column.
    """

    noun: str
    parse: Callable[[pl.Series], Readings[Convention]]
    setting: Convention | None
    remedy: str
    first_rows: Callable[[], Iterable[pl.Series]]
    """The file's columns of text, which `parse` reads when one column is in doubt."""
    chosen: dict[str, Convention] = field(default_factory=dict)

    def choose(
        self, column: Column, cells: pl.Series, readings: Readings[Convention], fallback: Convention | None
    ) -> pl.Series:
        """Pick one of the `readings` of a column's distinct `cells`, in which missing values are null."""
        if column.name not in self.chosen:
            self._settle(column, readings, fallback)
        convention = self.chosen.get(column.name, next(iter(readings)))
        values = readings.get(convention, cells.clear(len(cells)))
        if values.null_count() > cells.null_count():
            position = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise self._unreadable(column, position, any(r[position] is not None for r in readings.values()))
        return values

    def learnt(self) -> Callable[[str], Convention | None]:
        """Look up what a column showed, or else what the file's other columns agreed on."""
        agreed = _unanimous(self.chosen.values())
        return lambda name: self.chosen.get(name, agreed)

    def _settle(self, column: Column, readings: Readings[Convention], fallback: Convention | None) -> None:
        if (shown := _shown(readings)) is not None:
            self.chosen[column.name] = shown
            return
        first, second = readings.values()
        disputed = (first != second).arg_true()
        if disputed.is_empty():
            return
        convention = self._shown_by_file if self.setting is None else self.setting
        convention = fallback if convention is None else convention
        if convention is None:
            cell = quoted(column.distinct.cells[disputed[0]])
            problem = f"{cell} in column `{column.name}` can be read as two different {self.noun}s"
            raise InputError(problem, fix=self.remedy, place=column.place_of_distinct(disputed[0]))
        self.chosen[column.name] = convention

    @cached_property
    def _shown_by_file(self) -> Convention | None:
        votes = []
        for cells in self.first_rows():
            readings = self.parse(cells)
            if (shown := _shown(readings)) is not None and readings[shown].count() == cells.count():
                votes.append(shown)
        return _unanimous(votes)

    def _unreadable(self, column: Column, position: int, other_notation: bool) -> InputError:
        cell = quoted(column.distinct.cells[position])
        if other_notation:
            problem = f"{cell} is not written like the other {self.noun}s of column `{column.name}`"
            fix = f"write the whole column one way; if it is, {self.remedy}"
        else:
            problem = f"{cell} in column `{column.name}` is not a {self.noun}"
            fix = (
                "correct it, or add it to `data.format.missing`; add the first cell of a units or totals row "
                "to `data.format.skip_rows`; to train on labels, make the column a `category` in `data.types`"
            )
        return InputError(problem, fix=fix, place=column.place_of_distinct(position))


def _shown(readings: Readings[Convention]) -> Convention | None:
    """The convention that makes sense of more cells than the other, if one does."""
    most = max(values.count() for values in readings.values())
    return _unanimous(convention for convention, values in readings.items() if values.count() == most)


def _unanimous(votes: Iterable[Convention]) -> Convention | None:
    distinct = set(votes)
    return distinct.pop() if len(distinct) == 1 else None
