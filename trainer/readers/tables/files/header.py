"""Finding the header among a table's first rows, and the wanted columns in the header."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar

from layers.errors import InputError, Mistake, listing, suggestion

HEAD_ROWS = 200
UNUSABLE_NAME = re.compile(r"|\*|\^.*\$")
"""The pattern of a column name that is blank, or that polars would take for a selector of several columns."""

Row = Sequence[str | None]
Value = TypeVar("Value")


class MissingColumns(InputError):
    """The error for a table that lacks columns. It holds one mistake for each of `columns`, in the same order.

    Without a `fix`, each suggests one of the columns that were `found`.
    """

    def __init__(self, columns: Sequence[str], found: Sequence[str], source: str, fix: str = "") -> None:
        super().__init__()
        self.columns = list(columns)
        self.mistakes = tuple(
            Mistake(
                f"{source} has no column `{name}`; it has {listing(found)}", fix or suggestion(name, found)
            )
            for name in columns
        )


class Flattening:
    """Turns nested records into columns such as `device.temp`. A record whose own name is `wanted` stays whole."""

    def __init__(self, wanted: Collection[str], enabled: bool) -> None:
        self._wanted = set(map(fold_name, wanted))
        self._enabled = enabled

    def flatten_record(
        self,
        record: Mapping[str, Value],
        fields_of: Callable[[Value], Mapping[str, Value] | None],
        prefix: str = "",
    ) -> Iterator[tuple[str, Value]]:
        """Yield each column of a record as a name and a value.

        `fields_of` gives the fields of a value that is itself a record, and None for any other value.
        """
        for key, value in record.items():
            name, fields = prefix + key, fields_of(value)
            if fields is None or not self._enabled:
                yield name, value
                continue
            inner = self.flatten_record(fields, fields_of, f"{name}.")
            if fold_name(name) in self._wanted:
                yield name, value
                inner = (column for column in inner if fold_name(column[0]) in self._wanted)
            yield from inner


def count_named(row: Row, wanted: Collection[str]) -> int:
    return len({fold_name(cell) for cell in row if cell} & set(map(fold_name, wanted)))


def find_header(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The index of the first row that names the most `wanted` columns. In a tie, a wide row beats a narrow title."""
    keys = set(map(fold_name, wanted))
    widest = 0
    for row in rows:
        if len(row) > widest:  # this spares most rows, which may have thousands of cells
            widest = max(widest, len(_list_filled(row)))
    scores = []
    for cells in map(_list_filled, rows):
        scores.append((len(keys.intersection(map(fold_name, cells))), 2 * len(cells) > widest))
        if scores[-1] == (len(keys), True):
            break
    return scores.index(max(scores))


def _list_filled(row: Row) -> list[str]:
    return [cell for cell in row if cell and not cell.isspace()]


def name_columns(header: Sequence[str], wanted: Collection[str], source: str) -> list[str]:
    """Give each column of a header a unique name, in the spelling of `wanted` where one matches.

    >>> name_columns([" AGE ", "", "x", "x"], ["age"], "a.csv")
    ['age', 'column_2', 'x', 'x_2']
    """
    trimmed = (" ".join(cell.split()) for cell in header)
    written = [
        f"column_{number}" if UNUSABLE_NAME.fullmatch(name) else name
        for number, name in enumerate(trimmed, 1)
    ]
    names = _number_duplicates(written)
    unmatched = {fold_name(name): name for name in set(wanted).difference(names)}
    names = [name if name in wanted else unmatched.pop(fold_name(name), name) for name in names]
    firsts: dict[str, str] = {}
    for original, name in zip(written, names, strict=True):
        first = firsts.setdefault(original, name)
        if first in wanted and name not in wanted:
            raise InputError(f"two columns are called `{first}`", fix="rename one of them", place=source)
    return names


def _number_duplicates(written: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for original in written:
        name, copy = original, 1
        while name in names or (copy > 1 and name in written):
            copy += 1
            name = f"{original}_{copy}"
        names[name] = None
    return list(names)


def fold_name(name: str) -> str:
    """Normalize a column name for comparison, ignoring letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
