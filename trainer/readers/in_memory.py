"""Turning the data that Python code passes, such as frames and records, into a source for the readers."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.sources import AnySource
from trainer.data.media import list_media_suffixes
from trainer.readers.arrays.reader import ArrayReader
from trainer.readers.python_values import Records, as_column, is_array_like, records_to_columns
from trainer.readers.tables.files.header import fold_name

Readable = AnySource | pl.DataFrame | Records

_held: ContextVar[Mapping[str, pl.DataFrame]] = ContextVar("held_frames", default=MappingProxyType({}))


@contextmanager
def hold_frames(frames: Mapping[str, pl.DataFrame]) -> Iterator[None]:
    """Register data frames for the length of a `with` block, so that settings can name them, as in `memory:train`."""
    token = _held.set(frames)
    try:
        yield
    finally:
        _held.reset(token)


def get_held_frame(name: str) -> pl.DataFrame:
    if name not in _held.get():
        fix = "name the data with --data, or fit with `out=`, which keeps the frames"
        raise InputError("the model was fitted on a frame in memory, which was not kept", fix=fix)
    return _held.get()[name]


def is_pandas(data: object, kind: str = "DataFrame") -> bool:
    """Whether `data` is an instance of the pandas class named `kind`, told without importing pandas."""
    return any(
        base.__name__ == kind and base.__module__.partition(".")[0] == "pandas" for base in type(data).__mro__
    )


def as_source(data: Any, array_fields: Collection[str] = ()) -> Readable:
    """Turn a frame, a record, a list of records or paths into a source.

    `array_fields` are the model's fields that hold arrays, and so cannot be columns of a table.
    """
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if is_pandas(data):
        return _from_pandas(data)
    if is_pandas(data, "Series"):  # one row of a frame
        data = data.astype(object).where(data.notna(), None).to_dict()
    if _is_path(data):
        return str(os.fspath(data))
    if isinstance(data, Mapping):
        if _names_array_files(data, array_fields):
            return {name: os.fspath(path) for name, path in data.items()}
        return _from_records([data], array_fields)
    if isinstance(data, list | tuple):
        if not data:
            raise InputError("the list is empty", fix="give some records, or paths")
        if all(map(_is_path, data)):
            return [os.fspath(path) for path in data]
        if all(isinstance(each, Mapping) for each in data):
            return _from_records(list(data), array_fields)
    raise InputError(
        f"this {type(data).__name__} does not name its fields",
        fix="give a frame, mappings or paths; `stackfit.Classifier` and `stackfit.Regressor` take arrays",
    )


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _names_array_files(mapping: Mapping[str, Any], array_fields: Collection[str]) -> bool:
    """Whether a mapping holds the path of an array file for each field. If not, it is a single record."""
    if not all(map(_is_path, mapping.values())):
        return False
    paths = {name: os.fspath(path).lower() for name, path in mapping.items()}
    return any(
        path.endswith(ArrayReader.suffixes)
        or (name in array_fields and not path.endswith(list_media_suffixes()))
        for name, path in paths.items()
    )


def _from_records(records: list[Mapping[str, Any]], array_fields: Collection[str]) -> pl.DataFrame | Records:
    cells = records_to_columns(records)
    if any(name in array_fields or any(map(is_array_like, column)) for name, column in cells.items()):
        return Records(records)
    return pl.DataFrame([as_column(name, column) for name, column in cells.items()])


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Convert a pandas frame to polars column by column, since the direct conversion refuses mixed values."""
    columns: dict[str, pl.Series] = {}
    for label, cells in (*_find_index_columns(frame), *frame.items()):
        if (name := str(label)) in columns:
            raise InputError(f"two columns are called `{name}`", fix="rename one", place="frame")
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
            values = cells.to_numpy(np.float64 if cells.dtype.kind == "f" else None, copy=True)
            columns[name] = pl.Series(name, values, nan_to_null=True)
        else:
            columns[name] = as_column(name, cells.astype(object).where(cells.notna(), None))
    return pl.DataFrame(columns)


def _find_index_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the levels of a pandas index that hold data: named levels, and unnamed dates under the name `index`."""
    taken = {fold_name(str(label)) for label in frame.columns}
    for position, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(position)
        if name is None and level.inferred_type in ("datetime64", "datetime", "date", "period"):
            name = "index"
        if name is not None and fold_name(str(name)) not in taken:
            taken.add(fold_name(str(name)))
            yield name, level.to_series()


def match_input_form(predictions: pl.DataFrame, data: Any, source: Readable) -> Any:
    """Return predictions in the form in which `data` was passed: pandas, records, or else a polars frame."""
    if is_pandas(data):
        import pandas as pd

        index = data.index if len(data) == len(predictions) else None
        return pd.DataFrame(predictions.to_dict(as_series=False), index=index)
    if is_pandas(data, "Series"):
        import pandas as pd

        return pd.Series(predictions.row(0, named=True), name=data.name)
    if isinstance(source, pl.DataFrame | Records) and isinstance(data, Mapping | list | tuple):
        return predictions.row(0, named=True) if isinstance(data, Mapping) else predictions.to_dicts()
    return predictions
