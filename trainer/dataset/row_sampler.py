"""The usual sampler, for which each row is one sample."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Indices, Ragged, Samples, Split, values_of
from trainer.dataset.sampler import ROWS, Sampler

LEAST_STEP_SIZE = 16
"""When batches are sized, a sequence step counts as at least this many values, since a token becomes a vector."""


class RowSampler(Sampler, name=ROWS):
    @classmethod
    def suits(cls, data: DataConfig) -> bool:
        return True

    def take(self, indices: Indices, inputs: Collection[str] | None = None) -> Samples:
        stored = self.split.samples
        return Samples(
            len(indices),
            {
                name: _take_rows(field, indices)
                for name, field in stored.inputs.items()
                if inputs is None or name in inputs
            },
            {name: _take_rows(field, indices) for name, field in stored.targets.items()},
            stored.labels,
            None if stored.weights is None else stored.weights[indices],
            {name: field[indices] for name, field in stored.filled.items()},
            members=[
                RowSampler(Split.whole(each)).take(indices) for each in stored.members if inputs is None
            ],
        )

    def context(self, indices: Indices) -> Mapping[str, Mapping[str, Array]]:
        stored = self.split.samples.context
        return {target: {name: each[indices] for name, each in own.items()} for target, own in stored.items()}

    def steps(self, indices: Indices) -> Indices | None:
        inputs = self.split.samples.inputs.values()
        lengths = [field.lengths[indices] for field in inputs if isinstance(field, Ragged)]
        return np.sum(lengths, axis=0) if lengths else None

    def sizes(self, indices: Indices) -> Array:
        sizes = np.zeros(len(indices))
        for field in self.split.samples.inputs.values():
            size = math.prod(values_of(field).shape[1:])
            sizes += (
                field.lengths[indices] * max(size, LEAST_STEP_SIZE) if isinstance(field, Ragged) else size
            )
        return sizes


def _take_rows(field: Field, indices: Indices) -> Field:
    """Select rows of a field. `take` is much faster than indexing, but would first copy a non-contiguous array."""
    if isinstance(field, np.ndarray) and field.flags.c_contiguous:
        return field.take(indices, 0)
    return field[indices]
