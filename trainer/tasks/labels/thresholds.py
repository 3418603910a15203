"""Choosing, for each label, the probability from which the label is given."""

from collections.abc import Iterable

import numpy as np

from trainer.data.rows import Array
from trainer.scores.metrics import Predictions

CANDIDATES = np.arange(1, 48) / 50
DOUBT = 100
"""How strongly each label's best threshold is shrunk towards the threshold that is best for all labels.

A label with this many held-out positives gets the midpoint of the two. With few positives, its own best is mostly
noise.
"""
NEAR_BEST = 0.98
"""A threshold counts as equally good if its F1 is at least this share of the best F1."""


def choose_thresholds(batches: Iterable[tuple[Predictions, Array]], labels: int) -> Array:
    """Choose a threshold with about the best F1 for each label, from batches and the weights of their samples."""
    slots = len(CANDIDATES) + 1
    histogram = np.zeros(2 * labels * slots)
    for batch, weights in batches:
        reached = np.searchsorted(CANDIDATES, batch.values, "right")
        cells = (batch.actual[:, :labels] * labels + np.arange(labels)) * slots + reached
        histogram += np.bincount(cells.ravel(), np.repeat(weights, labels), len(histogram))
    # (negative or positive, label, slot): the weight of the samples in that slot or above it
    from_here_on = histogram.reshape(2, labels, slots)[..., ::-1].cumsum(2)[..., ::-1]
    false, hits, positives = from_here_on[0, :, 1:], from_here_on[1, :, 1:], from_here_on[1, :, :1]
    common = _choose_best(false.sum(0), hits.sum(0), positives.sum())
    trust = positives[:, 0] / (positives[:, 0] + DOUBT)
    thresholds: Array = common + trust * (_choose_best(false, hits, positives) - common)
    return thresholds


def _choose_best(false: Array, hits: Array, positives: Array) -> Array:
    """Give the mean of the thresholds whose F1 is near the best. The mean is less noisy than the single best."""
    f1 = 2 * hits / (hits + false + positives).clip(min=np.finfo(float).tiny)
    is_good = f1 >= NEAR_BEST * f1.max(-1, keepdims=True)
    best: Array = (is_good * CANDIDATES).sum(-1) / is_good.sum(-1)
    return best
