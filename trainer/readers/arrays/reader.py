"""Named arrays with one sample along the first axis. Those with one value per sample are table columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType
from trainer.data.rows import Array, Field, LearntRows, Rows, values_of
from trainer.data.table import Table, line_numbers
from trainer.readers.arrays.formats import read_archive, read_array
from trainer.readers.base import Request, require_fields
from trainer.readers.tables.reader import TableReader

ARRAY_SUFFIXES = (".npz", ".npy", ".idx", "ubyte", "ubyte.gz", ".idx.gz", ".npy.gz")
MAX_AXES = 3


@dataclass(frozen=True)
class Fields:
    """All that a source holds."""

    named: Mapping[str, pl.Series | Field]
    lines: Sequence[int] = ()
    """Where each sample starts in a text file. Other formats count their samples from 1."""


@dataclass(frozen=True)
class FieldsReader(ABC):
    """For a format that gives all its fields at once: columns go through the table reader, arrays pass by."""

    data: DataConfig

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def fields(self, request: Request | None) -> Fields: ...

    def declared_types(self, columns: pl.DataFrame) -> dict[str, str]:
        """Types that the format itself settles."""
        return {}

    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        fields = self.fields(None)
        require_fields(self.data, list(fields.named), self.name)
        needed = _needed_columns(self.data)
        rows = self._rows(
            fields, [name for name in fields.named if name in needed or name not in self.data.ignore]
        )
        if not (columns := rows.table.frame).width:
            return LearntRows(rows, {}, {})
        declared = {name: kind for name, kind in self.data.types.items() if name in columns}
        targets = [name for name in self.data.target if name not in rows.arrays]
        of_columns = self.data.clone(target=targets, ignore=[], types=self.declared_types(columns) | declared)
        learnt = TableReader(columns, of_columns).learn(
            {n: kind for n, kind in known.items() if n in columns}
        )
        return replace(learnt, rows=replace(rows, table=replace(rows.table, frame=learnt.rows.table.frame)))

    def read(self, request: Request) -> Iterator[Rows]:
        fields, wanted = self.fields(request), [*request.types, *request.arrays]
        if absent := [name for name in wanted if name not in (*fields.named, *request.optional)]:
            problem = f"there is no field {listing(absent)}, only {listing(fields.named)}"
            raise InputError(problem, fix="name the fields as in training", place=self.name)
        rows = self._rows(fields, [name for name in wanted if name in fields.named])
        for name, kind in request.types.items():
            if name in rows.arrays and kind.type not in ("image", "audio", "vector"):
                problem = f"`{name}` has several values per sample"
                raise InputError(problem, fix=f"give one {kind.type}, as in training", place=self.name)
        columns = rows.table.frame
        if types := {name: kind for name, kind in request.types.items() if name in columns}:
            chunks = TableReader(columns, self.data).read(Request(types))
            columns = pl.concat(chunk.table.frame for chunk in chunks)
        yield replace(rows, table=replace(rows.table, frame=columns))

    def _rows(self, fields: Fields, names: Sequence[str]) -> Rows:
        """The named fields, with their columns not yet converted."""
        chosen = {name: fields.named[name] for name in names}
        columns = [field.rename(name) for name, field in chosen.items() if isinstance(field, pl.Series)]
        arrays = {name: field for name, field in chosen.items() if not isinstance(field, pl.Series)}
        for name, array in zip(arrays, map(values_of, arrays.values()), strict=True):
            if not (_is_real(array) and array.size and 0 < array.ndim - 1 <= MAX_AXES):
                fix = f"give numbers, with at most {MAX_AXES} axes in a sample, or add it to `data.ignore`"
                raise InputError(
                    f"`{name}` holds {array.dtype} of shape {array.shape}", fix=fix, place=self.name
                )
        if len(counts := set(map(len, chosen.values()))) != 1:
            found = ", ".join(f"`{name}` {len(field):,}" for name, field in chosen.items())
            fix = "give every field the same samples along its first axis, or add the others to `data.ignore`"
            raise InputError(f"the numbers of samples are {found or 'none'}", fix=fix, place=self.name)
        lines = line_numbers(fields.lines or range(1, counts.pop() + 1))
        return Rows(Table(pl.DataFrame(columns), self.name, lines), arrays)


@dataclass(frozen=True)
class ArrayReader(FieldsReader):
    source: Path | Mapping[str, str]
    """An archive, a file for each field, or one file for a model that has one input."""

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else ", ".join(self.source.values())

    def fields(self, request: Request | None) -> Fields:
        if not isinstance(self.source, Path):
            arrays = {name: read_array(Path(path)) for name, path in self.source.items()}
        elif self.source.suffix.lower() == ".npz":
            arrays = read_archive(self.source)
        elif (
            request is not None
            and len(needed := {*request.types, *request.arrays} - {*request.optional}) == 1
        ):
            arrays = {needed.pop(): read_array(self.source)}
        else:
            fix = "name a file for each field, as in `{image: x.npy, label: y.npy}`"
            raise InputError("one array cannot give all the fields", fix=fix, place=self.name)
        if request is None:
            unused = set(self.data.ignore) - _needed_columns(self.data)
        else:
            unused = arrays.keys() - {*request.types, *request.arrays}
        return Fields(
            {
                name: array if name in unused else self._column_or_array(name, array)
                for name, array in arrays.items()
            }
        )

    def _column_or_array(self, name: str, array: Array) -> pl.Series | Array:
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if not (array.ndim and 0 < array.size == len(array)):
            return array
        if array.dtype.kind == "S":
            try:
                array = np.strings.decode(array, "utf-8")
            except UnicodeDecodeError as error:
                problem = f"`{name}` holds bytes that are not UTF-8 text, such as {error.object[:40]!r}"
                fix = "decode them with `numpy.strings.decode` before saving, or add it to `data.ignore`"
                raise InputError(problem, fix=fix, place=self.name) from None
        if array.dtype.kind in "UM":  # as text, dates of every unit read alike
            return pl.Series(np.ravel(array.astype(str)))
        return pl.Series(np.ravel(array)) if _is_real(array) else array


def _needed_columns(data: DataConfig) -> set[str]:
    """The fields that have a role, and so are read even if they are under `data.ignore`."""
    return {name for key, name in data.named_columns() if key[0] not in ("ignore", "types")}


def _is_real(array: Array) -> bool:
    return np.can_cast(array.dtype, np.float64)
