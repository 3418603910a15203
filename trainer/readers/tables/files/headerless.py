"""Files with no header, whose columns `data.format.columns` names."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import polars as pl

from layers.errors import InputError, counted, listing
from trainer.config.data import DataConfig, matches_pattern
from trainer.config.table_format import TableFormat
from trainer.readers.tables.files.header import HEAD_ROWS, Row, find_header, fold_name
from trainer.readers.tables.files.table_file import TableFile

NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?")

Omissions = Sequence[Collection[str]]
"""The groups of columns that a file may leave out, each as a whole."""


@dataclass(frozen=True)
class GivenColumns:
    """Matches the names of `data.format.columns` to a file's first rows.

    No decision depends on the columns that are wanted, so a file has the same rows whichever of them are read.
    """

    layouts: Sequence[Sequence[str]]
    """The columns that a file may have: first all of them, and then what each omission leaves."""
    format: TableFormat

    @classmethod
    def of(cls, format: TableFormat, omissions: Omissions) -> Self | None:
        if (columns := format.columns) is None:
            return None
        shorter = ([name for name in columns if name not in omitted] for omitted in omissions)
        return cls([columns, *filter(None, shorter)], format)

    def find_own_header(self, rows: Sequence[Row]) -> int | None:
        """The index of the header in a file that has one after all, as a later file may. Titles may precede it.

        A cell that equals a name is data if it recurs below, as the label `spam` of a column `spam` does.
        """
        names = list(map(fold_name, self.layouts[0]))
        start = find_header(rows, ())
        first, *below = ([fold_name(cell or "") for cell in row] for row in rows[start:])
        if first == names:
            return start
        named = [
            position
            for position, cell in enumerate(first)
            if cell in names and not any(row[position : position + 1] == [cell] for row in below)
        ]
        if not named or any(NUMBER.fullmatch(cell) for cell in first if cell not in names):
            return None
        may_be_label = len(named) == 1 and len(first) == len(names) and first[named[0]] == names[named[0]]
        return None if may_be_label else start

    def fit_layout(self, rows: Sequence[Row]) -> tuple[Sequence[str] | None, float]:
        """Find the layout that at least half of the rows have, or None. Also give the share of rows that have it."""
        rows = self._keep_data(rows)
        shares = [
            sum(_has_width(row, len(names)) for row in rows) / max(len(rows), 1) for names in self.layouts
        ]
        if max(shares) >= 0.5:
            return self.layouts[shares.index(max(shares))], max(shares)
        return None, max(shares)

    def require_layout(self, rows: Sequence[Row], source: str) -> Sequence[str]:
        """Name the columns of a file with no header, or raise `InputError` if it has another number of them."""
        columns, widths = self.layouts[0], Counter(map(len, self._keep_data(rows)))
        width = max(widths, key=widths.__getitem__, default=len(columns))
        if layout := self.fit_layout(rows)[0]:
            return layout
        if width == len(columns) or (width < len(columns) and self.format.pad_rows):
            return columns
        fix = "list every column of the file there, in order, or give the file a header"
        if len(self.layouts) > 1 and width < len(columns):
            fix += f"; a file to predict may leave out {listing(self._list_omitted(self.layouts[1]))}"
        problem = f"its rows have {counted(width, 'cell')}, but `data.format.columns` names {len(columns)}"
        raise InputError(problem, fix=fix, place=source)

    def describe_omission(self, layout: Sequence[str], source: str) -> list[str]:
        """Tell the user which columns a file is taken to lack, since only their number shows it."""
        omitted = self._list_omitted(layout)
        return (
            [f"{source} has fewer columns than names, and is read as lacking {listing(omitted)}"]
            if omitted
            else []
        )

    def _list_omitted(self, layout: Sequence[str]) -> list[str]:
        kept = set(layout)
        return [name for name in self.layouts[0] if name not in kept]

    def _keep_data(self, rows: Sequence[Row]) -> list[Row]:
        firsts = (next(filter(_is_filled, row), None) for row in rows)
        pairs = zip(rows, firsts, strict=True)
        return [row for row, first in pairs if first and first.strip() not in self.format.skip_rows]


def list_omissions(data: DataConfig) -> Omissions:
    """List what a file to predict may leave out of `data.format.columns`: the targets, with or without the weight."""
    entries = [entry for target in data.target for entry in data.combine.get(target, [target])]
    columns = data.format.columns or []
    targets = {
        name for name in columns if any(matches_pattern(fold_name(name), fold_name(each)) for each in entries)
    }
    weights = {name for name in columns if data.weight and fold_name(name) == fold_name(data.weight)}
    return [omitted for omitted in (targets, targets | weights) if omitted]


def starts_with_data(file: TableFile) -> bool:
    """Whether a file's header looks like a row of data: a cell of it is a number, or recurs in its column.

    This uses up the file's first rows, so it is only for explaining an error.
    """
    header = [cell.strip() for cell in file.header]
    if any(map(NUMBER.fullmatch, header)):
        return True
    with suppress(InputError, StopIteration):
        below = next(file.blocks).read(range(len(header))).head(HEAD_ROWS).cast(pl.String)
        return any(cell in column for cell, column in zip(header, below, strict=True))
    return False


def _is_filled(cell: str | None) -> bool:
    return bool(cell and not cell.isspace())


def _has_width(row: Row, width: int) -> bool:
    """Whether a row has `width` cells, not counting empty ones beyond them."""
    return len(row) >= width and not any(map(_is_filled, row[width:]))
