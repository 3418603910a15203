"""Signs that the scores will be too good to be true."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from trainer.data import fingerprints
from trainer.data.rows import Array, Indices, Rows, as_float64
from trainer.dataset.encoding import Encoding

MOST_ROWS, FEWEST_ROWS = 20_000, 500
COMPARED_CELLS = 20_000_000
"""The budget that sets how many rows are examined, where the columns or the targets are many."""
SORTING_COST = 10
LEAST_ROWS = 30
TOLERATED_SHARE = 0.02
"""Of the errors that guessing would make, those that a column may leave and still give the target away."""
COPIED_SHARE = 0.25
"""In a table that holds copies, more repeats than this share are reported even if training has as many."""


def giveaways(rows: Rows, training: Indices, encoding: Encoding) -> Iterator[str]:
    """Columns that alone predict a target almost perfectly."""
    plain = {name for name, kind in encoding.types.items() if kind.type in ("number", "date", "category")}
    plain -= set(encoding.stepwise)
    inputs, targets = (
        [name for name in names if name in plain] for names in (encoding.input_fields, encoding.target_fields)
    )
    if not inputs or not targets or len(training) < LEAST_ROWS:
        return
    count = int(
        np.clip(COMPARED_CELLS / (len(inputs) * (len(targets) + SORTING_COST)), FEWEST_ROWS, MOST_ROWS)
    )
    # In random order, so that ties are shuffled, and a table that is sorted by its target does not count.
    examined = np.random.default_rng(0).permutation(training[:: -(-len(training) // count)])
    frame = rows.table.frame[[*inputs, *targets]][examined]
    ranked = [_RankedTarget.of(frame[name]) for name in targets]
    for name in inputs:
        column = frame[name]
        is_label = not (column.dtype.is_float() or column.dtype.is_temporal())
        keys = as_float64(column.to_physical() if is_label else column)
        order = np.argsort(np.where(np.isnan(keys), -np.inf, keys), kind="stable")
        levels = column.n_unique() if is_label else 0
        for target in ranked:
            if target.unexplained(order, levels) <= TOLERATED_SHARE:
                remedy = "if it is not known when you predict, add it to `data.ignore`"
                yield f"`{name}` alone gives `{target.name}` away; {remedy}"


class _RankedTarget(NamedTuple):
    name: str
    ranks: Array
    is_number: bool
    chance: float
    """How much it changes from row to row, in random order."""
    least: float
    """And in its own order."""

    @classmethod
    def of(cls, target: pl.Series) -> "_RankedTarget":
        is_number = target.dtype.is_float()
        ranks = as_float64(target.rank("average" if is_number else "dense"))
        return cls(
            target.name, ranks, is_number, _change(ranks, is_number), _change(np.sort(ranks), is_number)
        )

    def unexplained(self, order: Indices, levels: int) -> float:
        """How much it changes in a column's order: 0 if no more than it must, and 1 if as much as at random."""
        least = self.least if self.is_number else max(self.least, min(levels, self.chance // 10) - 1)
        if self.chance <= 2 * least:
            return 1.0
        return (_change(self.ranks[order], self.is_number) - least) / (self.chance - least)


def _change(ranks: Array, is_number: bool) -> float:
    steps = np.diff(ranks)
    return float(np.abs(steps).sum() if is_number else np.count_nonzero(steps))


def sample_fingerprints(rows: Rows, encoding: Encoding) -> Array:
    """From the values as they were read, since encoding makes all rare words and labels alike."""
    inputs = (
        encoder.fingerprints(rows, name) for encoder in encoding.inputs for name in encoder.treatments()
    )
    targets = (fingerprints.fingerprints(rows, name) for name in encoding.target_fields)
    return fingerprints.together(chain(inputs, targets), len(rows))


def repeated_rows(training: Array, other: Array, *, has_copies: bool) -> int:
    """How many of the `other` fingerprints are also among those of training.

    Rows of few distinct values coincide by chance, and training rows then do so among themselves. A number that
    this explains counts as none. `has_copies` says that the training rows repeat for another reason too.
    """
    distinct, counts = np.unique(training, return_counts=True)
    repeats = int(np.isin(other, distinct).sum())
    expected = len(other) * counts[counts > 1].sum() / len(training)
    is_beyond_chance = repeats > expected + 3 * np.sqrt(expected)
    return repeats if is_beyond_chance or (has_copies and repeats > COPIED_SHARE * len(other)) else 0
