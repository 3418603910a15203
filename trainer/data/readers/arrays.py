"""Named arrays with one sample along the first axis. Those with one value per sample are table columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from trainer.config.data import DataConfig
from trainer.data.readers.array_files import read_archive, read_array
from trainer.data.readers.base import Request, require_fields
from trainer.data.readers.tables import TableReader
from trainer.data.rows import Array, Field, LearntRows, Rows
from trainer.tables.table import Table, line_numbers

Fields = Mapping[str, pl.Series | Field]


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

    def learn(self) -> LearntRows:
        columns, arrays, table = self._parts(None)
        require_fields(self.data, [*columns.columns, *arrays], self.name)
        for name in arrays.keys() & set(self.data.target):
            fix = "give one label or number per sample"
            raise InputError(
                f"the target `{name}` has several values per sample", fix=fix, key=("data", "target")
            )
        if not columns.width:
            return LearntRows(Rows(table, arrays), {}, {})
        of_columns = self.data.clone(
            ignore=[name for name in self.data.ignore if name not in arrays],
            types=self.declared_types(columns)
            | {n: kind for n, kind in self.data.types.items() if n not in arrays},
        )
        learnt = TableReader(columns, of_columns).learn()
        return replace(learnt, rows=Rows(replace(table, frame=learnt.rows.table.frame), arrays))

    def read(self, request: Request) -> Iterator[Rows]:
        columns, arrays, table = self._parts(request)
        found = [*columns.columns, *arrays]
        if absent := [
            name for name in (*request.types, *request.arrays) if name not in (*found, *request.optional)
        ]:
            raise InputError(
                f"there is no field {listing(absent)}", fix=f"add it to {listing(found)}", place=self.name
            )
        if types := {name: kind for name, kind in request.types.items() if name in columns.columns}:
            chunks = TableReader(columns, self.data).read(Request(types))
            table = replace(table, frame=pl.concat(chunk.table.frame for chunk in chunks))
        yield Rows(table, arrays)

    def _parts(self, request: Request | None) -> tuple[pl.DataFrame, dict[str, Field], Table]:
        fields = self.fields(request)
        counts = {len(field) for field in fields.values()}
        if len(counts) != 1 or not all(counts):
            found = ", ".join(f"`{name}` {len(field):,}" for name, field in fields.items())
            fix = "give every field the same samples, along its first axis"
            raise InputError(f"the numbers of samples are {found or 'none'}", fix=fix, place=self.name)
        columns = [field.rename(name) for name, field in fields.items() if isinstance(field, pl.Series)]
        arrays = {name: field for name, field in fields.items() if not isinstance(field, pl.Series)}
        return (
            pl.DataFrame(columns),
            arrays,
            Table(pl.DataFrame(), self.name, line_numbers(range(1, counts.pop() + 1))),
        )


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
        return {name: self._field(name, array) for name, array in arrays.items()}

    def _field(self, name: str, array: Array) -> pl.Series | Array:
        is_column = array.ndim > 0 and array.size == len(array)
        if array.dtype.kind not in ("biufUSM" if is_column else "biuf") or not 0 < array.ndim <= 4:
            problem = f"`{name}` holds {array.dtype} of shape {array.shape}"
            raise InputError(
                problem, fix="give numbers, with at most three axes in a sample", place=self.name
            )
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if not is_column:
            return array
        return pl.Series(np.ravel(array.astype(str) if array.dtype.kind == "S" else array))
