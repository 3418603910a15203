"""Widening or narrowing predicted quantiles, so that on held-out rows each has its share of targets below it.

Dropout and a short training leave a network's quantiles too wide, and overfitting leaves them too narrow.
"""

from collections.abc import Sequence

import numpy as np

from trainer.data.rows import Array

LEAST, MOST = 0.25, 4.0
DOUBT = 5
"""With this many held-out targets expected beyond a quantile, the quantile moves half as far as they suggest."""


def choose_stretch(levels: Sequence[float], offsets: Array, errors: Array, weights: Array) -> Array:
    """Choose a factor for each level's distance from the median, so that each level has its share of targets below
    it.

    `offsets`, `(entries, levels)`, holds the untuned quantiles minus the predicted median. `errors`, `(entries,)`,
    holds the targets minus the predicted median.
    """
    factors = np.ones(len(levels))
    for index, level in enumerate(levels):
        is_apart = (offsets[:, index] != 0) & (weights > 0)
        if not is_apart.any():
            continue
        reach = max(level, 1 - level)
        needed = errors[is_apart] / offsets[is_apart, index]  # the factor that would just reach each target
        best = np.quantile(needed, reach, weights=weights[is_apart], method="inverted_cdf")
        evidence = max(weights[is_apart].sum(), len(needed)) * (1 - reach)
        factors[index] = 1 + (np.clip(best, LEAST, MOST) - 1) * evidence / (evidence + DOUBT)
    return factors
