"""Calibrating predicted quantiles on held-out rows, so that, say, 90% of targets lie below the 0.9 quantile.

Dropout and a short training leave a network's quantiles too wide, and overfitting leaves them too narrow.
"""

from collections.abc import Sequence

import numpy as np

from trainer.data.rows import Array

LEAST, MOST = 0.25, 4.0
DOUBT = 5
"""How strongly a quantile's calibration is damped when there are few held-out rows.

If this many targets are expected beyond the quantile, it gets half of the correction that the rows suggest.
"""


def choose_stretch(levels: Sequence[float], offsets: Array, errors: Array, weights: Array) -> Array:
    """Calibrate quantiles: choose, for each level, a factor that scales its quantile's distance from the median.

    The aim is that the share of targets below each quantile equals its level. `offsets`, `(entries, levels)`, holds the
    untuned quantiles minus the predicted median. `errors`, `(entries,)`, holds the targets minus the predicted median.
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
