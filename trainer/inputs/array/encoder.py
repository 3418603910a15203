"""Numeric arrays that are not images: vectors, fixed windows and ragged series."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.figures.blocks import numbers_text
from trainer.inputs.base import Layers, ScaledEncoder, packaged_body
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes

CHECKED_VALUES = 1 << 22


def sample_shape(field: Field) -> list[int | None]:
    return [*([None] if isinstance(field, Ragged) else []), *values_of(field).shape[1:]]


def check_values(name: str, values: Array, source: str, tally: Tally) -> None:
    """Count what is missing, and refuse what float32 cannot hold."""
    if values.dtype.kind != "f":
        return
    for part in np.array_split(values, 1 + values.size // CHECKED_VALUES):
        tally.missing[name] += int(np.isnan(part).sum())
        if (np.abs(part) > np.finfo(np.float32).max).any():
            problem = f"`{name}` holds a value that is infinite, or too large for float32"
            raise InputError(problem, fix="correct it, or make it NaN", place=source)


class ArrayEncoder(ScaledEncoder, kind="array"):
    is_fallback = True

    shape: list[int | None]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.is_array

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,) = fields
        return cls(name=field.name, scaling=data.scaling, shape=sample_shape(field.array))

    def signature(self) -> Input:
        return self.scaled_input(self.shape)

    def encode(self, rows: Rows, tally: Tally) -> Field:
        field, source = rows.arrays.get(self.name), rows.table.source
        if self.shape[0] is None and isinstance(field, np.ndarray):
            field = self._as_ragged(field)
        if field is None or sample_shape(field) != self.shape:
            found = "no array" if field is None else f"samples of shape {tuple(sample_shape(field))}"
            fix = f"give samples of shape {tuple(self.shape)}, as in training"
            raise InputError(f"`{self.name}` holds {found}", fix=fix, place=source)
        check_values(self.name, values_of(field), source, tally)
        return field

    def _as_ragged(self, array: Array) -> Ragged:
        """Sequences of one length. An axis of size 1, for the steps or for their values, may be left out."""
        if array.ndim == 2:
            array = array[:, :, None] if self.shape == [None, 1] else array[:, None]
        return Ragged(array.reshape(-1, *array.shape[2:]), np.full(len(array), array.shape[1], np.intp))

    def treatments(self) -> dict[str, str]:
        kind = "vector" if len(self.shape) == 1 else "series" if self.shape[0] is None else "window"
        return {self.name: f"{kind} of {' x '.join(str(size) for size in self.shape if size)}"}

    def default_layers(self) -> Layers:
        return packaged_body("mlp" if len(self.shape) == 1 else "rnn_series")

    def ports(self) -> list[Port]:
        return [replace(port, meaning="numbers; NaN is missing") for port in super().ports()]

    def probe(self, probes: Probes) -> Probe:
        is_ragged = None in self.shape
        shape = (probes.steps if is_ragged else probes.samples, *filter(None, self.shape))
        values = probes.numbers(self.name, shape).astype(np.float32)
        return {self.name: Ragged(values, probes.lengths) if is_ragged else values}

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        return {self.name: numbers_text(sample)} if self.name in wanted and sample.ndim == 1 else {}
