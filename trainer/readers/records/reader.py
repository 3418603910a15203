"""Samples that Python code gives as mappings: a list of records, or a torch `Dataset`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from layers.errors import InputError, filed_under
from layers.user_code.failures import format_own_traceback
from layers.user_code.spec import Code, names_code
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Ragged
from trainer.inputs.image.in_memory import copy_picture, declare_picture_columns, is_picture, stack_pictures
from trainer.readers.base import Request
from trainer.readers.fields import Fields, FieldsReader
from trainer.readers.python_values import (
    Record,
    Records,
    as_column,
    as_plain_value,
    is_array_like,
    records_to_columns,
)


class RecordReader(FieldsReader[Records], name="records"):
    """Reads a list of mappings from field names to values."""

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        return isinstance(source, Records)

    @property
    def place(self) -> str:
        return "records"

    def fields(self, request: Request | None) -> Fields:
        return _gather_fields(self.source.items, request, self.data)


class DatasetReader(FieldsReader[dict[str, Any]], name="dataset"):
    """Reads the samples of a torch `Dataset`, or of any iterable, that the settings name with `_target_`."""

    @classmethod
    def suits(cls, source: object, data: DataConfig) -> bool:
        return names_code(source)

    @property
    def code(self) -> Code:
        return Code.parse(self.source)

    @property
    def setting(self) -> str:
        """The key that names the dataset, such as `data.train`."""
        keys = (f"data.{split}" for split, each in self.data.sources().items() if each == self.source)
        return next(keys, "the data")

    @property
    def place(self) -> str:
        return self.code.target

    def fields(self, request: Request | None) -> Fields:
        with filed_under("data", "train") if request is None else nullcontext():
            self.code.check()
            return _gather_fields(self._read_samples(), request, self.data)

    def declared_types(self, columns: pl.DataFrame) -> dict[str, str]:
        return declare_picture_columns(columns, self.data)

    def _read_samples(self) -> Iterator[Any]:
        dataset = self.code.build(self.setting)
        is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        if not is_indexed and not hasattr(dataset, "__iter__"):
            fix = "name a `Dataset` with `__len__` and `__getitem__`, or with `__iter__`"
            raise InputError(
                f"`{self.place}` made a {type(dataset).__name__}, which gives no samples", fix=fix
            )
        try:
            if hasattr(dataset, "__iter__"):
                yield from dataset
            else:
                for index in range(len(dataset)):
                    yield dataset[index]
        except Exception as error:
            problem = f"`{self.setting}` ({self.place}) failed:\n{format_own_traceback(error)}"
            raise InputError(problem, fix="correct that code, or its arguments") from None


def _gather_fields(samples: Iterable[Any], request: Request | None, data: DataConfig) -> Fields:
    """Gather samples, each a mapping, into a column or an array for each field. `request` is `None` in training."""
    cells = records_to_columns(_copy_sample(sample, index, data) for index, sample in enumerate(samples))
    if not cells:
        raise InputError("there are no samples", fix="give some, each a mapping from field names to values")
    named: dict[str, pl.Series | Field] = {}
    for name, column in cells.items():
        is_unused = name in data.ignore if request is None else name not in (*request.types, *request.arrays)
        if is_unused:
            named[name] = as_column(name, (None if is_array_like(cell) else cell for cell in column))
        else:
            named[name] = _build_field(name, column, request)
    return Fields(named)


def _copy_sample(sample: Any, index: int, data: DataConfig) -> Record:
    """Copy a sample, since a `Dataset` may reuse its buffers. Large images are shrunk to save memory."""
    if not isinstance(sample, Mapping):
        fix = 'give each sample as a mapping, such as `{"image": x, "label": y}`'
        raise InputError(f"the sample at index {index} is a {type(sample).__name__}", fix=fix)
    return {name: _copy_value(name, value, data) for name, value in sample.items()}


def _copy_value(name: str, value: Any, data: DataConfig) -> Any:
    if is_picture(value):
        return copy_picture(value, name, data)
    if hasattr(value, "detach"):  # a tensor; NumPy has no bfloat16
        value = (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy(force=True)
    return value.copy() if isinstance(value, np.ndarray) else as_plain_value(value)


def _build_field(name: str, cells: list[Any], request: Request | None) -> pl.Series | Field:
    """Turn one field's cells into a column, or into an array if they are pictures, arrays or nested lists."""
    is_wanted_as_array = request is not None and name in request.arrays
    if not is_wanted_as_array and not any(is_array_like(cell) or _is_nested(cell) for cell in cells):
        return as_column(name, cells)
    if request is not None and name in request.types and request.types[name].type == "tokens":
        return as_column(name, cells)
    for index, cell in enumerate(cells):
        if not is_array_like(cell) and not isinstance(cell, list):
            found = "blank" if cell is None else f"a {type(cell).__name__}"
            raise InputError(
                f"`{name}` is {found} at index {index}", fix="give every sample an array or an image"
            )
    if all(map(is_picture, cells)):
        return stack_pictures(cells)
    try:
        arrays = [np.asarray(cell) for cell in cells]
    except ValueError:
        raise InputError(f"`{name}` holds lists of uneven lengths", fix="give each as an array") from None
    return _stack_arrays(name, arrays, may_be_tokens=not is_wanted_as_array)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], list)


def _stack_arrays(name: str, arrays: list[Array], *, may_be_tokens: bool) -> pl.Series | Field:
    """Stack the samples' arrays for one field. If they differ in length, they become a `Ragged` of sequences.

    With `may_be_tokens`, 1-D arrays become a column of token lists if they hold strings, or if they hold integers and
    differ in length.
    """
    first = arrays[0]
    for index, array in enumerate(arrays):
        if array.ndim != first.ndim or array.shape[1:] != first.shape[1:]:
            problem = f"`{name}` has the shape {array.shape} at index {index}, but {first.shape} at index 0"
            raise InputError(
                problem, fix="give one shape, apart from a first axis of steps; or give PIL images"
            )
    lengths = np.array([len(array) for array in arrays], np.intp)
    is_even, kinds = (lengths == lengths[0]).all(), {array.dtype.kind for array in arrays if array.size}
    if may_be_tokens and first.ndim == 1 and (kinds & set("UO") or not (is_even or "f" in kinds)):
        return as_column(name, arrays)
    if is_even:
        return np.stack(arrays)
    steps = np.concatenate(arrays)
    return Ragged(steps[:, None] if steps.ndim == 1 else steps, lengths)
