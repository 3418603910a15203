"""Metrics for answers that are classes, with the definitions of scikit-learn.

An answer is the index of one class, or a row with a truth value for each class.
"""

from typing import NamedTuple

import numpy as np

from trainer.data.rows import Array
from trainer.scores.metrics import (
    MeanMetric,
    Predictions,
    SumMetric,
    Terms,
    as_rows,
    average_defined,
    one_hot,
)

COUNTS_HELD = 500_000
"""The most counts, classes times weightings, that a metric computes at a time."""


class Accuracy(MeanMetric, name="accuracy", higher_is_better=True):
    """The share of answers that are wholly right."""

    def values(self, batch: Predictions) -> Array:
        return np.asarray(as_rows(batch.answers == batch.actual).all(1))


class ClassCounts(NamedTuple):
    """How often each class is the truth, is chosen, and is both. Each array is `(classes, weightings)`."""

    present: Array
    chosen: Array
    hits: Array


class CountMetric(SumMetric):
    """A metric that is a formula of how often each class is the truth, is chosen, and is both."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def terms(self, batch: Predictions) -> Terms:
        from scipy.sparse import csr_array, hstack

        present, chosen = (
            one_hot(each, self.classes) if each.ndim == 1 else csr_array(each, dtype=float)
            for each in (batch.actual, batch.answers)
        )
        return hstack([present, chosen, present * chosen], format="csr")

    def compute_sums(self, weights: Array) -> Array:
        """Sum the weighted counts of all batches in one product, since each batch's own would be as large as the
        whole."""
        from scipy.sparse import vstack

        if len(self._terms) > 1:
            self._terms = [vstack(self._terms, format="csr")]
        return super().compute_sums(weights)

    def compute(self, weights: Array) -> Array:
        width = max(COUNTS_HELD // self.classes, 1)
        parts = (weights[:, start : start + width] for start in range(0, weights.shape[1], width))
        return np.concatenate([self.formula(self.compute_sums(part)) for part in parts])

    def split_counts(self, sums: Array) -> ClassCounts:
        return ClassCounts(*np.split(sums, 3))


class MacroF1(CountMetric, name="f1_macro", higher_is_better=True):
    """The mean F1 over the classes that are present or chosen."""

    def formula(self, sums: Array) -> Array:
        present, chosen, hits = self.split_counts(sums)
        return average_defined(2 * hits / (present + chosen))


class MicroF1(CountMetric, name="f1_micro", higher_is_better=True):
    """F1 of the counts of all the classes together."""

    def formula(self, sums: Array) -> Array:
        present, chosen, hits = (each.sum(0) for each in self.split_counts(sums))
        f1: Array = 2 * hits / (present + chosen)
        return f1


class BalancedAccuracy(CountMetric, name="balanced_accuracy", higher_is_better=True):
    """The mean recall of the classes that are present."""

    def formula(self, sums: Array) -> Array:
        present, _, hits = self.split_counts(sums)
        return average_defined(hits / present)


class LogLoss(MeanMetric, name="log_loss", higher_is_better=False):
    """Plain cross-entropy, whatever the training loss. Samples of a class that training never saw are left out."""

    def values(self, batch: Predictions) -> Array:
        is_known = batch.actual < batch.values.shape[1]
        of_truth = batch.values[np.arange(len(is_known)), np.where(is_known, batch.actual, 0)]
        return np.where(is_known, -np.log(of_truth.clip(min=np.finfo(float).tiny)), np.nan)
