"""Telling whether a target is better learnt on a logarithmic scale, or with the Tweedie loss."""

import numpy as np

from trainer.data.rows import Array

LEAST_VALUES = 30
LONG_TAIL = 1.0
"""A target with more skewness than this has a long tail: a few large values make most of the squared error."""
MOST_ZEROS = 0.05
OFTEN = 0.25


def suits_logarithm(values: Array) -> bool:
    """Tell whether amounts have a long upper tail, most of which `log(1 + y)` takes away."""
    if len(values) < LEAST_VALUES or values.min() < 0 or np.mean(values == 0) > MOST_ZEROS:
        return False
    skewness = _measure_skewness(values)
    return skewness > LONG_TAIL and abs(_measure_skewness(np.log1p(values))) < skewness / 2


def suits_tweedie(values: Array) -> bool:
    """Tell whether counts or amounts are often 0, and have a long upper tail."""
    is_sparse = len(values) >= LEAST_VALUES and np.mean(values == 0) > OFTEN and len(np.unique(values)) > 2
    return bool(is_sparse and _measure_skewness(values) > LONG_TAIL)


def _measure_skewness(values: Array) -> float:
    deviation = values.std()
    return float(np.mean(((values - values.mean()) / deviation) ** 3)) if deviation else 0.0
