"""Reading named arrays whose first axis is the samples. An array with one value per sample becomes a column."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.user_code.spec import names_code
from trainer.config.data import DataConfig
from trainer.data.rows import Array
from trainer.readers.arrays.formats import read_archive, read_array
from trainer.readers.base import Request
from trainer.readers.fields import Fields, FieldsReader, find_needed_columns, is_real


class ArrayReader(FieldsReader[str | Mapping[str, str]], name="arrays"):
    """Reads an `.npz` archive, a file for each field, or a single array for a model that has one input."""

    suffixes = (".npz", ".npy", ".idx", "ubyte", "ubyte.gz", ".idx.gz", ".npy.gz")

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        if isinstance(source, dict):
            return not names_code(source) and not any(Path(name).is_dir() for name in source.values())
        return super().suits(source, data)

    @property
    def place(self) -> str:
        return self.source if isinstance(self.source, str) else ", ".join(self.source.values())

    def fields(self, request: Request | None) -> Fields:
        if not isinstance(self.source, str):
            arrays = {name: read_array(Path(path)) for name, path in self.source.items()}
        elif self.source.lower().endswith(".npz"):
            arrays = read_archive(Path(self.source))
        elif (
            request is not None
            and len(needed := {*request.types, *request.arrays} - {*request.optional}) == 1
        ):
            arrays = {needed.pop(): read_array(Path(self.source))}
        else:
            fix = "name a file for each field, as in `{image: x.npy, label: y.npy}`"
            raise InputError("one array cannot give all the fields", fix=fix, place=self.place)
        if request is None:
            unused = set(self.data.ignore) - find_needed_columns(self.data)
        else:
            unused = arrays.keys() - {*request.types, *request.arrays}
        return Fields(
            {name: array if name in unused else self._as_field(name, array) for name, array in arrays.items()}
        )

    def _as_field(self, name: str, array: Array) -> pl.Series | Array:
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        if not (array.ndim and 0 < array.size == len(array)):
            return array
        if array.dtype.kind == "S":
            try:
                array = np.strings.decode(array, "utf-8")
            except UnicodeDecodeError as error:
                problem = f"`{name}` holds bytes that are not UTF-8 text, such as {error.object[:40]!r}"
                fix = "decode them with `numpy.strings.decode` before saving, or add it to `data.ignore`"
                raise InputError(problem, fix=fix, place=self.place) from None
        if array.dtype.kind in "UM":  # as text, dates of every unit read alike
            return pl.Series(np.ravel(array.astype(str)))
        return pl.Series(np.ravel(array)) if is_real(array) else array
