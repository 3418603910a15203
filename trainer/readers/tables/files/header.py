"""Finding the header among a table's first rows, and the wanted columns in the header."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from layers.errors import InputError, Mistake, listing, suggestion

HEAD_ROWS = 200
UNUSABLE_NAME = re.compile(r"|\*|\^.*\$")
"""Blank, or what polars takes for a pattern of names."""

Row = Sequence[str | None]
Value = TypeVar("Value")


class MissingColumns(InputError):
    """A table lacks some columns. There is one mistake for each of `columns`, in that order."""

    def __init__(self, columns: Sequence[str], found: Sequence[str], source: str) -> None:
        super().__init__()
        self.columns = list(columns)
        self.mistakes = tuple(
            Mistake(f"{source} has no column `{name}`; it has {listing(found)}", suggestion(name, found))
            for name in columns
        )


class Flattening:
    """Makes columns such as `device.temp` of nested records. One that is `wanted` by its own name stays whole."""

    def __init__(self, wanted: Collection[str], enabled: bool) -> None:
        self._wanted = set(map(folded, wanted))
        self._enabled = enabled

    def columns(
        self,
        record: Mapping[str, Value],
        fields_of: Callable[[Value], Mapping[str, Value] | None],
        prefix: str = "",
    ) -> Iterator[tuple[str, Value]]:
        """Yield names with their values. `fields_of` gives None for a value that is not a record."""
        for key, value in record.items():
            name, fields = prefix + key, fields_of(value)
            if fields is None or not self._enabled:
                yield name, value
                continue
            inner = self.columns(fields, fields_of, f"{name}.")
            if folded(name) in self._wanted:
                yield name, value
                inner = (column for column in inner if folded(column[0]) in self._wanted)
            yield from inner


def count_named(row: Row, wanted: Collection[str]) -> int:
    return len({folded(cell) for cell in row if cell} & set(map(folded, wanted)))


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The index of the first row that names the most wanted columns. A title loses a tie by being narrow."""
    keys = set(map(folded, wanted))
    widest = 0
    for row in rows:
        if len(row) > widest:  # this spares most rows, which may have thousands of cells
            widest = max(widest, len(_filled(row)))
    scores = []
    for cells in map(_filled, rows):
        scores.append((len(keys.intersection(map(folded, cells))), 2 * len(cells) > widest))
        if scores[-1] == (len(keys), True):
            break
    return scores.index(max(scores))


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell and not cell.isspace()]


def name_columns(header: Sequence[str], wanted: Collection[str], source: str) -> list[str]:
    """Give each column a name of its own, spelt as in `wanted` where it is among them.

    >>> name_columns([" AGE ", "", "x", "x"], ["age"], "a.csv")
    ['age', 'column_2', 'x', 'x_2']
    """
    trimmed = (" ".join(cell.split()) for cell in header)
    written = [
        f"column_{number}" if UNUSABLE_NAME.fullmatch(name) else name
        for number, name in enumerate(trimmed, 1)
    ]
    names = _numbered(written)
    unmatched = {folded(name): name for name in set(wanted).difference(names)}
    names = [name if name in wanted else unmatched.pop(folded(name), name) for name in names]
    firsts: dict[str, str] = {}
    for original, name in zip(written, names, strict=True):
        first = firsts.setdefault(original, name)
        if first in wanted and name not in wanted:
            raise InputError(f"two columns are called `{first}`", fix="rename one of them", place=source)
    return names


def _numbered(written: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for original in written:
        name, copy = original, 1
        while name in names or (copy > 1 and name in written):
            copy += 1
            name = f"{original}_{copy}"
        names[name] = None
    return list(names)


def folded(name: str) -> str:
    """The form in which names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
