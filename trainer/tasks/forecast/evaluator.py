"""Scoring forecasts against the seasonal naive baseline. The sampler supplies that baseline and MASE's scale."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from layers.tasks.forecast.spec import Forecast, QuantileForecast
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.scores.metrics import Metric, Predictions, as_rows
from trainer.scores.regression import MeanAbsoluteError, RootMeanSquaredError
from trainer.tasks.base import Evaluator
from trainer.tasks.forecast.metrics import ScaledError, SymmetricPercentageError, compute_scaled_errors
from trainer.tasks.forecast.report import draw_forecast_blocks
from trainer.tasks.quantiles.evaluator import PinballEvaluator
from trainer.tasks.result import EvaluationResult

F = TypeVar("F", bound=Forecast)


class ForecastEvaluator(Evaluator[F], of=Forecast):
    """Scores and shows a forecast with one value for each step of the horizon."""

    lists_mistakes = False

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [MeanAbsoluteError(), RootMeanSquaredError(), SymmetricPercentageError(), ScaledError()]

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        return [batch.split_into_numbers()]

    def rounding_scale(self, values: Array) -> Array:
        """Give the largest absolute value that is predicted for each window, or 1 if all are 0."""
        largest = np.abs(as_rows(values)).max(1).reshape(-1, *[1] * (values.ndim - 1))
        return np.where(largest > 0, largest, 1)

    def errors(self, batch: Predictions) -> Array:
        errors: Array = np.nansum(np.abs(batch.answers - batch.actual), 1)
        return errors

    def baseline(self, constant: Predictions) -> Predictions:
        naive = constant.context["naive"]
        values = naive if naive.shape == constant.values.shape else np.full_like(constant.values, np.nan)
        return replace(constant, values=values, answers=naive, losses=np.full_like(constant.losses, np.nan))

    def baseline_caption(self, values: Array) -> str:
        return "The baseline is seasonal naive: it repeats the last season before each forecast."

    def details(self, batch: Predictions) -> dict[str, Array]:
        return {
            **{name: batch.context[name] for name in ("series", "origin", "recent")},
            "actual": batch.actual,
            "predicted": batch.answers,
            "scaled_errors": compute_scaled_errors(batch, batch.answers),
            "naive_errors": compute_scaled_errors(batch, batch.context["naive"]),
        }

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return draw_forecast_blocks(result, interval=None)


class QuantileForecastEvaluator(
    PinballEvaluator[QuantileForecast], ForecastEvaluator[QuantileForecast], of=QuantileForecast
):
    """Scores and shows a forecast with several quantiles for each step of the horizon."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [*self.quantile_metrics, *super().metrics(labels, samples)]

    def details(self, batch: Predictions) -> dict[str, Array]:
        return super().details(batch) | {"low": batch.values[..., 0], "high": batch.values[..., -1]}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return draw_forecast_blocks(result, interval=" to ".join(self.outer_levels))
