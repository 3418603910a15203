"""Metrics for answers that are numbers. For a vector, each metric pools all of its numbers."""

import numpy as np

from layers.errors import InputError
from trainer.data.rows import Array, Split, values_of
from trainer.scores.metrics import MeanMetric, Predictions, SumMetric, Terms, as_rows


class RootMeanSquaredError(MeanMetric, name="rmse", higher_is_better=False):
    def values(self, batch: Predictions) -> Array:
        return np.asarray(np.square(batch.answers - batch.actual))

    def formula(self, sums: Array) -> Array:
        return np.sqrt(super().formula(sums))


class MeanAbsoluteError(MeanMetric, name="mae", higher_is_better=False):
    def values(self, batch: Predictions) -> Array:
        return np.asarray(np.abs(batch.answers - batch.actual))


class RSquared(SumMetric, name="r2", higher_is_better=True):
    """R squared: the share of the variance that is explained. Each number of a vector has a mean of its own."""

    def __init__(self, *, one_mean: bool = False) -> None:
        """With `one_mean`, all the numbers of a vector vary around the same mean."""
        super().__init__()
        self.one_mean = one_mean
        self._origin: Array | None = None

    def check(self, split: Split, target: str) -> None:
        first = values_of(split.samples.targets[target][split.rows[:1]])[:1]
        pieces = map(values_of, split.pieces(split.samples.targets[target]))
        if len(first) and not self.one_mean and all((piece == first).all() for piece in pieces):
            raise InputError("their targets are all equal", fix="give them targets that differ")

    def terms(self, batch: Predictions) -> Terms:
        actual = as_rows(batch.actual)
        if self._origin is None and len(actual):  # so that a large mean does not swamp a small variance
            self._origin = np.nan_to_num(actual[:1, :1] if self.one_mean else actual[:1])
        shifted = actual if self._origin is None else actual - self._origin
        errors, squares = (np.nansum(each**2, 1) for each in (as_rows(batch.answers) - actual, shifted))
        if self.one_mean:
            return np.column_stack([errors, squares, (~np.isnan(actual)).sum(1), np.nansum(shifted, 1)])
        return np.column_stack([errors, squares, np.ones(len(actual)), shifted])

    def formula(self, sums: Array) -> Array:
        errors, squares, count = sums[:3]
        variation = squares - (sums[3:] ** 2).sum(0) / count
        return np.where(variation > 1e-12 * squares, 1 - errors / variation, np.nan)
