"""Made-up values for a model's inputs, with missing and unknown ones among them, and an empty sequence."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from trainer.data.rows import Array, Field

MISSING_SHARE = 0.1
UNSEEN = "neverseenintraining"

Probe = Mapping[str, pl.Series | Field]
"""Made-up values by the name of the field: a column or an array, with a sample for each of `Probes.lengths`."""


class Probes:
    """Makes up values for a model's inputs, on which an export is checked. Every check gets the same values."""

    lengths = np.array([5, 1, 0, 50, 2, 13, 3, 8, 21])
    """The number of steps in each made-up sample, for inputs that are sequences."""

    def __init__(self, scales: Mapping[str, tuple[Array, Array]]) -> None:
        """`scales` has the center and the inverse spread of each input that the network scales."""
        self.scales = scales
        self.random = np.random.default_rng(0)

    @property
    def samples(self) -> int:
        return len(self.lengths)

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    def numbers(self, name: str, shape: Sequence[int]) -> Array:
        """Draw numbers in `shape`, batch first.

        If the input `name` is scaled, they spread as in training, with gaps.
        """
        values = self.random.standard_normal(shape)
        if name not in self.scales:
            return values
        pixels = [1] * (len(shape) - 2) if len(shape) > 3 else []
        center, inv_spread = (each.reshape(-1, *pixels) for each in self.scales[name])
        values = center + values / np.where(inv_spread > 0, inv_spread, 1)
        return np.where(self.random.random(shape) < MISSING_SHARE, np.nan, values)

    def labels(self, name: str, known: Sequence[str | None], count: int) -> pl.Series:
        """Make up a column of `count` labels, drawn at random from `known` and one label never seen in training.

        The first two are always the last of `known` and the unseen label.
        """
        choices = pl.Series(name, [*known, UNSEEN], pl.String)
        drawn = choices.gather(self.random.integers(len(choices), size=count))
        return pl.concat([choices.tail(2), drawn]).head(count)
