"""A target that is several numbers for each sample."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from layers.errors import InputError
from layers.graph import Target
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Ragged, Rows, TrainingField, first_true
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder
from trainer.tasks.base import EncodedTarget, TargetEncoder


class VectorEncoder(TargetEncoder, kind="vector"):
    is_fallback = True

    length: int

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.is_array and not isinstance(field.array, Ragged) and field.array.ndim == 2

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        return cls(name=field.name, length=read_matrix(field.rows, field.name).shape[1])

    def signature(self) -> Target:
        return Target("vector", shape=(self.length,))

    def treatment(self) -> str:
        return f"regression of {self.length:,} numbers"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        values = read_matrix(rows, self.name, self.length).astype(np.float64, copy=False)
        if (row := first_true(np.isinf(values).any(1))) is not None:
            raise InputError(
                f"`{self.name}` holds an infinite value", fix="correct it", place=rows.table.place(row)
            )
        return EncodedTarget(values)


def read_matrix(rows: Rows, name: str, length: int | None = None) -> Array:
    """Give a field as `(samples, length)`. Raise `InputError` if it holds no vectors, or none of the given length."""
    values = rows.arrays.get(name)
    if not isinstance(values, np.ndarray) or values.ndim != 2 or length not in (None, values.shape[1]):
        fix = "give vectors as long as those of training"
        raise InputError(
            f"`{name}` does not hold {length} numbers for each sample", fix=fix, place=rows.table.source
        )
    return values
