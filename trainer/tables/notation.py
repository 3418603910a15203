"""Choosing between two readings of a column: a decimal point or comma, the day or the month first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import polars as pl

from layers.errors import InputError
from trainer.tables.table import Table

Convention = TypeVar("Convention")


@dataclass
class Notation(Generic[Convention]):
    """How one file writes its numbers or its dates.

    A column's own cells decide first, then the user's setting, the file's other columns, and a fallback.
    The choice then holds for the rest of that column.
    """

    noun: str
    parse: Callable[[pl.Series], Mapping[Convention, pl.Series]]
    """Reads cells by each of the two conventions, or by just one if they plainly rule out the other."""
    setting: Convention | None
    remedy: str
    first_rows: Callable[[], Iterable[pl.Series]]
    chosen: dict[str, Convention] = field(default_factory=dict)

    def study(self, parts: Iterable[pl.Series]) -> None:
        """Choose the notation of the first part of a column that shows one."""
        for cells in parts:
            if cells.name in self.chosen:
                return
            if (shown := _shown(self.parse(cells))) is not None:
                self.chosen[cells.name] = shown

    def read(self, column: Table, fallback: Convention | None) -> pl.Series:
        """Read a table of one column, in which missing values are null already."""
        cells = column.frame.to_series()
        readings = self.parse(cells)
        if cells.name not in self.chosen:
            self._choose(column, readings, fallback)
        convention = self.chosen.get(cells.name, next(iter(readings)))
        values = readings.get(convention, cells.clear(len(cells)))
        if values.null_count() > cells.null_count():
            row = (values.is_null() & cells.is_not_null()).arg_true()[0]
            raise self._unreadable(column, row, any(other[row] is not None for other in readings.values()))
        return values

    def learnt(self, name: str) -> Convention | None:
        """What the column showed, or else what the file's other columns agreed on."""
        return self.chosen.get(name, _unanimous(self.chosen.values()))

    def _choose(
        self, column: Table, readings: Mapping[Convention, pl.Series], fallback: Convention | None
    ) -> None:
        cells = column.frame.to_series()
        if (shown := _shown(readings)) is not None:
            self.chosen[cells.name] = shown
            return
        first, second = readings.values()
        disputed = (first != second).arg_true()
        if disputed.is_empty():
            return
        for convention in (self.setting, self._shown_by_file, fallback):
            if convention is not None:
                self.chosen[cells.name] = convention
                return
        row = disputed[0]
        raise InputError(
            f"`{cells[row]}` in column `{cells.name}` can be read as two different {self.noun}s",
            fix=self.remedy,
            place=column.place(row),
        )

    @cached_property
    def _shown_by_file(self) -> Convention | None:
        votes = []
        for cells in self.first_rows():
            readings = self.parse(cells)
            if (shown := _shown(readings)) is not None and readings[shown].count() == cells.count():
                votes.append(shown)
        return _unanimous(votes)

    def _unreadable(self, column: Table, row: int, other_notation: bool) -> InputError:
        name, cell = column.frame.columns[0], column.frame.item(row, 0)
        if other_notation:
            problem = f"`{cell:.60}` is not written like the other {self.noun}s of column `{name}`"
            fix = f"write the whole column one way; if it is, {self.remedy}"
        else:
            problem = f"`{cell:.60}` in column `{name}` is not a {self.noun}"
            fix = (
                "correct it, or add it to `data.format.missing`; add the first cell of a units or totals row "
                "to `data.format.skip_rows`; to train on labels, make the column a `category` in `data.types`"
            )
        return InputError(problem, fix=fix, place=column.place(row))


def _shown(readings: Mapping[Convention, pl.Series]) -> Convention | None:
    """The convention that makes sense of more cells than the other, if one does."""
    most = max(values.count() for values in readings.values())
    return _unanimous(convention for convention, values in readings.items() if values.count() == most)


def _unanimous(votes: Iterable[Convention]) -> Convention | None:
    distinct = set(votes)
    return distinct.pop() if len(distinct) == 1 else None
