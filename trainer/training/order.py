"""Which rows each optimizer step sees. It follows from the seed and the epoch, so it needs no saved state."""

import numpy as np

from trainer.data.rows import Indices, Split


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

    def steps(self, epoch: int) -> list[Indices]:
        random = np.random.default_rng([self.seed, epoch])
        return cut(random.permutation(self.split.rows), self.rows_per_step)
