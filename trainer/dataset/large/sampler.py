"""Drawing training rows from disk, in blocks."""

import math

import numpy as np

from trainer.data.rows import Split
from trainer.dataset.row_sampler import RowSampler
from trainer.dataset.sampler import Sampler

BLOCKS_PER_EPOCH = 2048


class BlockSampler(RowSampler):
    """Cuts each pass over a large table into epochs of equal size, whose rows fit in memory and are shuffled there.

    The table is cut into `BLOCKS_PER_EPOCH` stretches, and each epoch reads one block from every stretch. So an epoch
    is like the whole table, however that is sorted.
    """

    def __init__(self, split: Split, sample: Split, most_rows: int) -> None:
        """`sample` holds some of the same rows in memory. An epoch has up to `most_rows`."""
        super().__init__(split)
        self._sample = sample
        self.epochs_per_pass = math.ceil(len(split) / most_rows)

    def choose_statistics_samples(self) -> Split:
        return self._sample

    @property
    def epoch_size(self) -> int:
        return math.ceil(len(self) / self.epochs_per_pass)

    def narrow_to_epoch(self, seed: int, epoch: int) -> Sampler:
        parts, size = self.epochs_per_pass, self.epoch_size
        number, part = divmod(epoch - 1, parts)
        borders = np.arange(BLOCKS_PER_EPOCH * parts + 1) * len(self) // (BLOCKS_PER_EPOCH * parts)
        by_stretch = np.arange(len(borders) - 1).reshape(-1, parts)
        blocks = np.random.default_rng([seed, number, 1]).permuted(by_stretch, axis=1).T.ravel()
        # The blocks of the pass lie end to end. The last epoch is filled up with a few rows of the first.
        ends = np.cumsum(np.diff(borders)[blocks])
        places = np.arange(part * size, (part + 1) * size) % len(self)
        rows = places + (borders[blocks + 1] - ends)[np.searchsorted(ends, places, "right")]
        return RowSampler(Split(self.split.samples, rows))
