"""Bootstrap confidence intervals: how much each metric would vary on another sample of similar rows.

A resample is a column of counts: how often each sample was drawn. Metrics take such counts as weights.
"""

from collections.abc import Callable, Iterator

import numpy as np

from trainer.data.rows import Array

RESAMPLES = 1000
LEVEL = 0.95
COUNTS_HELD = 2_000_000
"""The most counts, samples times resamples, that are in memory at a time."""

ConfidenceInterval = tuple[float, float]
Draws = dict[str, Array]
"""The values of each metric on all the resamples, by the metric's name."""


def draw_resamples(samples: int, count: int = RESAMPLES) -> Iterator[Array]:
    """Draw resamples, a few at a time, as `(samples, resamples)` of how often each sample occurs.

    The seed is fixed, so the same number of samples always gives the same resamples.
    """
    random, width = np.random.default_rng(0), max(COUNTS_HELD // samples, 1)
    for start in range(0, count, width):
        drawn = random.integers(samples, size=(min(width, count - start), samples))
        yield np.array([np.bincount(each, minlength=samples) for each in drawn]).T.astype(float, order="C")


def bootstrap(samples: int, compute: Callable[[Array], Draws]) -> Draws:
    """Compute metrics on every resample. `compute` turns `(samples, resamples)` of counts into their values.

    All callers with the same number of samples get the same resamples, so their results can be subtracted.
    """
    parts = [compute(counts) for counts in draw_resamples(samples)]
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}


def compute_interval(draws: Array) -> ConfidenceInterval | None:
    """Give the central 95% of a metric's values on the resamples, or `None` if the metric is defined on none."""
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)
