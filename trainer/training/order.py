"""Which rows each optimizer step sees. It follows from the seed and the epoch, so it needs no saved state."""

import numpy as np

from trainer.data.rows import Indices, Ragged, Split

LENGTH_BLUR = 0.2


def cut(rows: Indices, size: int) -> list[Indices]:
    """Runs of `size`. A last run of one row joins the one before, since batch norm can do nothing with it.

    >>> [len(run) for run in cut(np.arange(9), 4)]
    [4, 5]
    """
    starts = range(0, max(len(rows) - (size > 1), 1), size)
    return [rows[start : start + size] for start in starts[:-1]] + [rows[starts[-1] :]]


class Order:
    def __init__(self, split: Split, rows_per_step: int, seed: int) -> None:
        self.split = split
        self.rows_per_step = rows_per_step
        self.seed = seed
        self.steps_per_epoch = len(cut(split.rows, rows_per_step))
        ragged = [field.lengths for field in split.samples.inputs.values() if isinstance(field, Ragged)]
        self._lengths = np.sum(ragged, axis=0) if ragged else None

    def steps(self, epoch: int) -> list[Indices]:
        random = np.random.default_rng([self.seed, epoch])
        rows = random.permutation(self.split.rows)
        if self._lengths is None:
            return cut(rows, self.rows_per_step)
        # Sequences of about one length share a step, which saves padding. The blur varies who meets whom.
        blurred = self._lengths[rows] * random.uniform(1, 1 + LENGTH_BLUR, len(rows))
        steps = cut(rows[np.argsort(blurred, kind="stable")], self.rows_per_step)
        return [steps[index] for index in random.permutation(len(steps))]
