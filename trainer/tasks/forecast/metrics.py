"""sMAPE and MASE, the metrics of the M4 competition, and the bias of the total. All leave out missing steps."""

import numpy as np

from trainer.data.rows import Array
from trainer.scores.metrics import MeanMetric, Predictions, SumMetric


class SymmetricPercentageError(MeanMetric, name="smape", higher_is_better=False):
    """sMAPE: the mean of `200 |forecast - actual| / (|forecast| + |actual|)`, which counts as 0 where both are 0."""

    def values(self, batch: Predictions) -> Array:
        size = np.abs(batch.answers) + np.abs(batch.actual)
        return np.asarray(200 * np.abs(batch.answers - batch.actual) / np.where(size == 0, 1, size))


class ScaledError(MeanMetric, name="mase", higher_is_better=False):
    """MASE: the absolute error, divided by the series' mean change from one season to the next before the forecast.

    A window whose past never changes is left out.
    """

    def values(self, batch: Predictions) -> Array:
        return compute_scaled_errors(batch, batch.answers)


class Bias(SumMetric, name="bias", higher_is_better=None):
    """How far the forecasts add up to more than the actual values, as a share of the sum of those values' sizes."""

    def terms(self, batch: Predictions) -> Array:
        return np.column_stack(
            [np.nansum(batch.answers - batch.actual, 1), np.nansum(np.abs(batch.actual), 1)]
        )


def compute_scaled_errors(batch: Predictions, forecasts: Array) -> Array:
    """Give MASE's term for each step of each window, with NaN for a missing step or a past that never changes."""
    scale = batch.context.get("scale", np.full(batch.samples, np.nan))
    return np.asarray(np.abs(forecasts - batch.actual) / np.where(scale > 0, scale, np.nan)[:, None])
