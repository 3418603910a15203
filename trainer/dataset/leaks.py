"""Signs that the scores will be too good to be true."""

import math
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
"""Roughly the most cells that the search for leaks compares. With many columns or targets, it examines fewer rows."""
SORTING_COST = 10
LEAST_ROWS = 30
TOLERATED_SHARE = 0.02
"""A column is reported as leaking a target if it leaves at most this share of the target's variation unexplained."""
COPIED_SHARE = 0.25
"""Warn if more than this share of a split's rows repeat training rows, even if chance could explain it.

This applies only when the training data has duplicates of its own.
"""


def find_giveaways(rows: Rows, training: Indices, encoding: Encoding) -> Iterator[str]:
    """Yield a warning for each column that alone predicts a target almost perfectly."""
    plain = {name for name, kind in encoding.types.items() if kind.type in ("number", "date", "category")}
    plain -= set(encoding.stepwise)
    inputs = [name for name in encoding.input_fields if name in plain]
    targets = [name for name in encoding.target_fields if name in plain]
    if not inputs or not targets or len(training) < LEAST_ROWS:
        return
    count = int(
        np.clip(COMPARED_CELLS / (len(inputs) * (len(targets) + SORTING_COST)), FEWEST_ROWS, MOST_ROWS)
    )
    # In random order, so that ties are shuffled, and a table that is sorted by its target does not count.
    examined = np.random.default_rng(0).permutation(training[:: math.ceil(len(training) / count)])
    frame = rows.table.frame[[*inputs, *targets]][examined]
    ranked = [_RankedTarget.of(frame[name]) for name in targets]
    for name in inputs:
        column = frame[name]
        is_label = not (column.dtype.is_float() or column.dtype.is_temporal())
        keys = as_float64(column.to_physical() if is_label else column)
        order = np.argsort(np.where(np.isnan(keys), -np.inf, keys), kind="stable")
        levels = column.n_unique() if is_label else 0
        for target in ranked:
            if target.measure_unexplained(order, levels) <= TOLERATED_SHARE:
                remedy = "if it is not known when you predict, add it to `data.ignore`"
                yield f"`{name}` alone gives `{target.name}` away; {remedy}"


class _RankedTarget(NamedTuple):
    name: str
    ranks: Array
    is_number: bool
    chance: float
    """How much the target changes from row to row when the rows are in random order."""
    least: float
    """How much the target changes from row to row when the rows are sorted by it."""

    @classmethod
    def of(cls, target: pl.Series) -> "_RankedTarget":
        is_number = target.dtype.is_float()
        ranks = as_float64(target.rank("average" if is_number else "dense"))
        return cls(
            target.name,
            ranks,
            is_number,
            _sum_changes(ranks, is_number),
            _sum_changes(np.sort(ranks), is_number),
        )

    def measure_unexplained(self, order: Indices, levels: int) -> float:
        """Measure how poorly a column predicts the target: 0 for perfectly, about 1 for no better than chance.

        The measure is how much the target changes between neighbouring rows in `order`, which sorts them by the column.
        `levels` is the column's number of labels, or 0 for floats and dates.
        """
        least = self.least if self.is_number else max(self.least, min(levels, self.chance // 10) - 1)
        if self.chance <= 2 * least:
            return 1.0
        return (_sum_changes(self.ranks[order], self.is_number) - least) / (self.chance - least)


def _sum_changes(ranks: Array, is_number: bool) -> float:
    steps = np.diff(ranks)
    return float(np.abs(steps).sum() if is_number else np.count_nonzero(steps))


def fingerprint_samples(rows: Rows, encoding: Encoding) -> Array:
    """Hash each sample from its values as they were read, since encoding makes all rare words and labels alike."""
    inputs = (
        encoder.fingerprints(rows, name) for encoder in encoding.inputs for name in encoder.treatments()
    )
    targets = (fingerprints.fingerprints(rows, name) for name in encoding.target_fields)
    return fingerprints.combine_fields(chain(inputs, targets), len(rows))


def count_repeated_rows(training: Array, other: Array, *, has_copies: bool) -> int:
    """Count the rows of `other` that also occur in `training`, or return 0 if chance explains them. Rows are hashes.

    Rows with few distinct values coincide by chance, at a rate estimated from the repeats within `training`.
    `has_copies` says that those repeats include true duplicates, so a large count is returned regardless.
    """
    distinct, counts = np.unique(training, return_counts=True)
    repeats = int(np.isin(other, distinct).sum())
    expected = len(other) * counts[counts > 1].sum() / len(training)
    is_beyond_chance = repeats > expected + 3 * np.sqrt(expected)
    return repeats if is_beyond_chance or (has_copies and repeats > COPIED_SHARE * len(other)) else 0
