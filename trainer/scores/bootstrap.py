"""How much each metric would vary on other rows like these.

A resample is a column of counts: how often each sample was drawn. Metrics take such counts as weights.
"""

from collections.abc import Callable, Iterator

import numpy as np

from trainer.data.rows import Array

RESAMPLES = 1000
LEVEL = 0.95
COUNTS_HELD = 2_000_000

ConfidenceInterval = tuple[float, float]
Draws = dict[str, Array]
"""Each metric's value on every resample."""


def resamples(samples: int, count: int = RESAMPLES) -> Iterator[Array]:
    """`(samples, some of the resamples)` at a time. They depend on the number of samples alone."""
    random, width = np.random.default_rng(0), max(COUNTS_HELD // samples, 1)
    for start in range(0, count, width):
        drawn = random.integers(samples, size=(min(width, count - start), samples))
        yield np.array([np.bincount(each, minlength=samples) for each in drawn]).T.astype(float, order="C")


def bootstrap(samples: int, compute: Callable[[Array], Draws]) -> Draws:
    """All callers with the same number of samples get the same resamples, so their draws can be subtracted."""
    parts = [compute(counts) for counts in resamples(samples)]
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}


def interval(draws: Array) -> ConfidenceInterval | None:
    """The central percentiles, over the resamples on which the metric is defined."""
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
