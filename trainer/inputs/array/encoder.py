"""Numeric arrays that are not images: vectors, fixed windows and ragged series."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.figures.formatting import format_numbers
from trainer.inputs.base import Layers, ScaledEncoder, load_packaged_body
from trainer.inputs.numbers.columns import find_origin
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor

CHECKED_VALUES = 1 << 22


def shape_of(field: Field) -> list[int | None]:
    """Return the shape of one sample of an array field, with `None` first if samples differ in length."""
    return [*([None] if isinstance(field, Ragged) else []), *values_of(field).shape[1:]]


def check_values(name: str, values: Array, source: str, tally: Tally) -> None:
    """Count the NaNs of a field as missing, and raise `InputError` for a value that float32 cannot hold."""
    if values.dtype.kind != "f":
        return
    for part in np.array_split(values, 1 + values.size // CHECKED_VALUES):
        tally.missing[name] += int(np.isnan(part).sum())
        if (np.abs(part) > np.finfo(np.float32).max).any():
            problem = f"`{name}` holds a value that is infinite, or too large for float32"
            raise InputError(problem, fix="correct it, or make it NaN", place=source)


def _find_origins(field: TrainingField, scaling: str) -> list[float] | None:
    """Find an offset for each feature (last axis) of an array, to subtract so that float32 keeps the values distinct.

    Returns `None` if no feature needs one. Only a sample of the training rows is examined.
    """
    stored = values_of(field.array)
    if stored.ndim < 2 or np.can_cast(stored.dtype, np.float32):
        return None
    step = 1 + stored.size // CHECKED_VALUES
    columns = values_of(field.array[field.training[::step]]).reshape(-1, stored.shape[-1]).T
    known = (column[np.isfinite(column)].astype(np.float64) for column in columns)
    origins = [find_origin(each, scaling) if len(each) else 0.0 for each in known]
    return origins if any(origins) else None


class ArrayEncoder(ScaledEncoder, kind="array"):
    """An input from an array of numbers that no other kind takes: a vector, a window or a series for each sample."""

    is_fallback = True

    shape: list[int | None]
    origins: list[float] | None = None
    """What is subtracted along the last axis in float64, since float32 would blur a small spread around a large value.
    """

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.is_array

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,) = fields
        origins = _find_origins(field, data.scaling)
        return cls(name=field.name, scaling=data.scaling, shape=shape_of(field.array), origins=origins)

    def signature(self) -> Input:
        return Input(shape=list(self.shape), standardize=self.standardize)

    def encode(self, rows: Rows, tally: Tally) -> Field:
        field = self._read(rows, tally)
        if self.origins is None:
            return field
        shifted = (values_of(field) - self.origins).astype(np.float32)
        return Ragged(shifted, field.lengths) if isinstance(field, Ragged) else shifted

    def _read(self, rows: Rows, tally: Tally) -> Field:
        field, source = rows.arrays.get(self.name), rows.table.source
        if self.shape[0] is None and isinstance(field, np.ndarray):
            field = self._as_ragged(field)
        if field is None or shape_of(field) != self.shape:
            found = "no array" if field is None else f"samples of shape {tuple(shape_of(field))}"
            fix = f"give samples of shape {tuple(self.shape)}, as in training"
            raise InputError(f"`{self.name}` holds {found}", fix=fix, place=source)
        check_values(self.name, values_of(field), source, tally)
        return field

    def _as_ragged(self, array: Array) -> Ragged:
        """Take an array as sequences of one length. An axis of size 1, for the steps or their values, may be absent."""
        if array.ndim == 2:
            array = array[:, :, None] if self.shape == [None, 1] else array[:, None]
        return Ragged(array.reshape(-1, *array.shape[2:]), np.full(len(array), array.shape[1], np.intp))

    def treatments(self) -> dict[str, str]:
        kind = "vector" if len(self.shape) == 1 else "series" if self.shape[0] is None else "window"
        return {self.name: f"{kind} of {' x '.join(str(size) for size in self.shape if size)}"}

    def default_layers(self) -> Layers:
        return load_packaged_body("mlp" if len(self.shape) == 1 else "rnn_series")

    def ports(self) -> list[Port]:
        dtype, meaning = "float64" if self.origins else "float32", "numbers; NaN is missing"
        return [Port(self.name, dtype, tuple(self.shape), meaning, lambda rows: self._read(rows, Tally()))]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        graph, x = onnx.graph, ports[0].name
        if self.origins:
            x = graph.node("Sub", x, graph.constant(np.array(self.origins), "float64"))
        return graph.cast(x, "float32")

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        (x,) = values
        return [(x - x.new_tensor(self.origins)).float() if self.origins else x]

    def probe(self, probes: Probes) -> Probe:
        is_ragged = None in self.shape
        shape = (probes.steps if is_ragged else probes.samples, *filter(None, self.shape))
        values = probes.numbers(self.name, shape).astype(np.float32)
        values = values + self.origins if self.origins else values
        return {self.name: Ragged(values, probes.lengths) if is_ragged else values}

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        sample = sample + self.origins if self.origins else sample
        return {self.name: format_numbers(sample)} if self.name in wanted and sample.ndim == 1 else {}
