"""The scores of the M4 competition. Missing steps are left out of both."""

import numpy as np

from trainer.data.rows import Array
from trainer.scores.metrics import MeanMetric, Predictions


class SymmetricPercentageError(MeanMetric, name="smape", higher_is_better=False):
    """`200 |forecast - actual| / (|forecast| + |actual|)`, and 0 where both are 0."""

    def values(self, batch: Predictions) -> Array:
        size = np.abs(batch.answers) + np.abs(batch.actual)
        return np.asarray(200 * np.abs(batch.answers - batch.actual) / np.where(size == 0, 1, size))


class ScaledError(MeanMetric, name="mase", higher_is_better=False):
    """The absolute error, over the mean change from one season to the next in the series up to the origin.

    A window whose past never changes has none.
    """

    def values(self, batch: Predictions) -> Array:
        return scaled_errors(batch, batch.answers)


def scaled_errors(batch: Predictions, forecasts: Array) -> Array:
    scale = batch.context.get("scale", np.full(batch.samples, np.nan))
    return np.asarray(np.abs(forecasts - batch.actual) / np.where(scale > 0, scale, np.nan)[:, None])
