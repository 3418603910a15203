"""The attributes that an ARFF header declares, and the cells that each allows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from layers.errors import InputError, listing
from trainer.data.column_types import Category, ColumnType, Date, Number, Text
from trainer.readers.tables.cells.columns import quote_cell
from trainer.readers.tables.files.arff.dates import parse_date, translate_pattern
from trainer.readers.tables.files.arff.values import is_quoted, split_at_commas, unquote
from trainer.readers.tables.files.table_file import PADDING

NUMERIC_TYPES = ("numeric", "real", "integer")
TYPES_FIX = "give it the type `numeric`, `string` or `date`, or list its labels as `{a,b}`"


@dataclass(frozen=True)
class Attribute:
    name: str
    type: ColumnType
    """The declared type. A category's spellings are its labels, in their declared order."""
    date_pattern: str | None = None

    @classmethod
    def parse(cls, pieces: list[str]) -> Self:
        """Parse the pieces that follow `@attribute`. A range or a weight after the type is passed over."""
        if len(pieces) < 2:
            raise InputError("the attribute lacks a name or a type", fix=TYPES_FIX)
        name, kind, rest = unquote(pieces[0]), pieces[1].lower(), pieces[2:]
        if kind == "{":
            return cls(name, Category(spellings=_parse_labels(name, rest)))
        if kind.partition("[")[0] in NUMERIC_TYPES:
            return cls(name, Number())
        if kind == "string":
            return cls(name, Text())
        if kind == "date":
            pattern = " ".join(map(unquote, rest[: rest.index("{")] if "{" in rest else rest))
            translate_pattern(pattern)  # so that a mistake in it is reported with this line
            return cls(name, Date(), pattern or None)
        if kind == "relational":
            raise InputError(
                f"`{name}` is relational: each of its cells holds a table",
                fix="write a row for each inner row, beside an id, and group them with `data.sequence`",
            )
        fix = f"{TYPES_FIX}; put a name that has spaces in quotes"
        raise InputError(f"`{name}` has the unknown type {quote_cell(pieces[1])}", fix=fix)

    @property
    def dtype(self) -> pl.DataType:
        """Numbers stay text until they are converted, so that a long identifier keeps its digits."""
        return pl.Datetime("us") if isinstance(self.type, Date) else pl.String()

    @property
    def zero(self) -> str | None:
        """The value that a sparse row leaves out: 0, or the first label. A text or a date is then missing."""
        if isinstance(self.type, Category):
            return next(iter(self.type.spellings), None)
        return "0" if isinstance(self.type, Number) else None

    def convert(self, cells: pl.Series, lines: Sequence[int], source: str) -> pl.Series:
        """Check trimmed cells against the declared labels or date format, and bring them to `dtype`."""
        if not isinstance(self.type, Category | Date):
            return cells
        distinct = cells.drop_nulls().unique(maintain_order=True).to_list()
        if isinstance(self.type, Category):
            labels = set(self.type.spellings)
            if (stray := next((cell for cell in distinct if cell not in labels), None)) is None:
                return cells
            problem = f"is not one of the labels of `{self.name}`: {listing(self.type.spellings)}"
            fix = "correct it, or add it to the attribute's labels"
        else:
            format = self.date_pattern and translate_pattern(self.date_pattern)
            moments = {cell: parse_date(cell, format) for cell in distinct}
            if (stray := next((cell for cell in distinct if moments[cell] is None), None)) is None:
                return pl.Series(cells.name, map(moments.get, cells.to_list()), self.dtype)
            problem = f"does not fit the date format of `{self.name}`, {self.date_pattern or 'ISO 8601'}"
            fix = "correct it or the attribute's format"
        raise InputError(
            f"{quote_cell(stray)} {problem}",
            fix=f"{fix}; a missing value is `?`",
            place=f"{source}:{lines[cells.to_list().index(stray)]}",
        )


def _parse_labels(name: str, pieces: list[str]) -> list[str]:
    """Parse the pieces after a `{`. Commas part the labels, or spaces if there is no comma."""
    if "}" not in pieces:
        raise InputError(f"the labels of `{name}` have no `}}`", fix="close the list on this line")
    groups = split_at_commas(pieces[: pieces.index("}")])
    labels: list[str] = []
    for group in groups:
        if len(groups) == 1 or any(map(is_quoted, group)):
            labels += map(unquote, group)
        elif group:
            labels.append(" ".join(group))
    return [label.strip(PADDING) for label in labels]
