"""Numeric arrays that are not images: vectors, fixed windows and ragged series."""

from typing import Literal, Self

import numpy as np

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from trainer.data.encoders.base import InputEncoder
from trainer.data.rows import Array, Field, Ragged, Rows, values_of
from trainer.data.tally import Tally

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


class Arrays(InputEncoder):
    """NaN is a missing value, which `standardize` turns into the training mean."""

    type: Literal["arrays"] = "arrays"
    shape: list[int | None]

    @classmethod
    def fit(cls, name: str, field: Field) -> Self:
        return cls(name=name, shape=sample_shape(field))

    def signature(self) -> Input:
        return Input(shape=self.shape, standardize=True)

    def encode(self, rows: Rows, tally: Tally) -> Field:
        field, source = rows.arrays.get(self.name), rows.table.source
        if self.shape[0] is None and isinstance(field, np.ndarray) and field.ndim == 2:
            field = Ragged(field, np.ones(len(field), np.intp))
        if field is None or sample_shape(field) != self.shape:
            found = "no array" if field is None else f"samples of shape {tuple(sample_shape(field))}"
            fix = f"give samples of shape {tuple(self.shape)}, as in training"
            raise InputError(f"`{self.name}` holds {found}", fix=fix, place=source)
        check_values(self.name, values_of(field), source, tally)
        return field

    def treatments(self) -> dict[str, str]:
        kind = "vector" if len(self.shape) == 1 else "series" if self.shape[0] is None else "window"
        return {self.name: f"{kind} of {' x '.join(str(size) for size in self.shape if size)}"}
