"""The base of readers for formats that are read whole, as named columns and arrays."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType, File, Vector
from trainer.data.rows import Array, Field, LearntRows, Rows, values_of
from trainer.data.table import Table, as_line_numbers
from trainer.readers.base import Reader, Request, S, require_fields
from trainer.readers.tables.reader import TableReader

MAX_AXES = 3


@dataclass(frozen=True)
class Fields:
    """The columns and arrays of a source, by name."""

    named: Mapping[str, pl.Series | Field]
    lines: Sequence[int] = ()
    """The line on which each sample starts, for a text file. If this is empty, samples are numbered from 1."""


class FieldsReader(Reader[S]):
    """The base class for a format that is read whole. A subclass implements `fields`.

    Columns are then typed and converted as a table's are, and arrays are kept as they come.
    """

    @abstractmethod
    def fields(self, request: Request | None) -> Fields:
        """Read the source. `request` names the fields that are needed, and is None for the training source."""

    def declared_types(self, columns: pl.DataFrame) -> dict[str, str]:
        """The column types that the file format fixes, by column name. `data.types` overrides them."""
        return {}

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        fields = self.fields(None)
        require_fields(self.data, list(fields.named), self.place)
        needed = find_needed_columns(self.data)
        rows = self._select_rows(
            fields, [name for name in fields.named if name in needed or name not in self.data.ignore]
        )
        if not (columns := rows.table.frame).width:
            return LearntRows(rows, {}, {})
        declared = {name: kind for name, kind in self.data.types.items() if name in columns}
        targets = [name for name in self.data.target if name not in rows.arrays]
        of_columns = self.data.clone(target=targets, ignore=[], types=self.declared_types(columns) | declared)
        known_columns = {name: kind for name, kind in known.items() if name in columns}
        learnt = TableReader(rows.table, of_columns).learn(known_columns)
        return replace(learnt, rows=replace(rows, table=replace(rows.table, frame=learnt.rows.table.frame)))

    def read(self, request: Request) -> Iterator[Rows]:
        fields, wanted = self.fields(request), [*request.types, *request.arrays]
        if absent := [name for name in wanted if name not in (*fields.named, *request.optional)]:
            problem = f"there is no field {listing(absent)}, only {listing(fields.named)}"
            raise InputError(problem, fix="name the fields as in training", place=self.place)
        rows = self._select_rows(fields, [name for name in wanted if name in fields.named])
        for name, kind in request.types.items():
            if name in rows.arrays and not isinstance(kind, File | Vector):
                problem = f"`{name}` has several values per sample"
                raise InputError(problem, fix=f"give one {kind.type}, as in training", place=self.place)
        columns = rows.table.frame
        if types := {name: kind for name, kind in request.types.items() if name in columns}:
            chunks = TableReader(rows.table, self.data).read(Request(types))
            columns = pl.concat(chunk.table.frame for chunk in chunks)
        yield replace(rows, table=replace(rows.table, frame=columns))

    def _select_rows(self, fields: Fields, names: Sequence[str]) -> Rows:
        """Check the fields called `names`, and gather them into `Rows` whose columns are not yet converted."""
        chosen = {name: fields.named[name] for name in names}
        columns = [field.rename(name) for name, field in chosen.items() if isinstance(field, pl.Series)]
        arrays = {name: field for name, field in chosen.items() if not isinstance(field, pl.Series)}
        for name, field in arrays.items():
            array = values_of(field)
            if not (is_real(array) and array.size and 0 < array.ndim - 1 <= MAX_AXES):
                fix = f"give numbers, with at most {MAX_AXES} axes in a sample, or add it to `data.ignore`"
                raise InputError(
                    f"`{name}` holds {array.dtype} of shape {array.shape}", fix=fix, place=self.place
                )
        if len(counts := set(map(len, chosen.values()))) != 1:
            found = ", ".join(f"`{name}` {len(field):,}" for name, field in chosen.items())
            fix = "give every field the same samples along its first axis, or add the others to `data.ignore`"
            raise InputError(f"the numbers of samples are {found or 'none'}", fix=fix, place=self.place)
        lines = as_line_numbers(fields.lines or range(1, counts.pop() + 1))
        return Rows(Table(pl.DataFrame(columns), self.place, lines), arrays)


def find_needed_columns(data: DataConfig) -> set[str]:
    """The fields that have a role, such as target or weight, and so are read even if `data.ignore` lists them."""
    return {name for key, name in data.named_columns() if key[0] not in ("ignore", "types")}


def is_real(array: Array) -> bool:
    return np.can_cast(array.dtype, np.float64)
