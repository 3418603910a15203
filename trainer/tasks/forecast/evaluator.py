"""Scoring forecasts beside the seasonal naive forecast, which the sampler supplies with the scale of `mase`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from layers.tasks.forecast.spec import Forecast, QuantileForecast
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.scores.metrics import Metric, Predictions, as_rows
from trainer.scores.regression import MeanAbsoluteError, RootMeanSquaredError
from trainer.tasks.base import Evaluator, PredictionColumn
from trainer.tasks.forecast.metrics import ScaledError, SymmetricPercentageError, scaled_errors
from trainer.tasks.forecast.report import forecast_blocks
from trainer.tasks.quantiles.calibration import choose_stretch
from trainer.tasks.quantiles.evaluator import Coverage, Pinball, quantile_name
from trainer.tasks.result import EvaluationResult

F = TypeVar("F", bound=Forecast)


class ForecastEvaluator(Evaluator[F], of=Forecast):
    """Scores and shows a forecast with one value for each step of the horizon."""

    lists_mistakes = False

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [MeanAbsoluteError(), RootMeanSquaredError(), SymmetricPercentageError(), ScaledError()]

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        return [batch.by_number()]

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        return [_list_column(self.name, self.answers(values))]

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
            "scaled_errors": scaled_errors(batch, batch.answers),
            "naive_errors": scaled_errors(batch, batch.context["naive"]),
        }

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return forecast_blocks(result, interval=None)


class QuantileForecastEvaluator(ForecastEvaluator[QuantileForecast], of=QuantileForecast):
    """Scores and shows a forecast with several quantiles for each step of the horizon."""

    tunes_on_training_rows = False

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [Pinball(self.task.levels), Coverage(), *super().metrics(labels, samples)]

    def answers(self, values: Array) -> Array:
        return values[..., self.task.median_index]

    @property
    def tuned_statistics(self) -> Sequence[str]:
        return ["stretch"]

    def tune(self, batches: Iterable[tuple[Predictions, Array]]) -> dict[str, Array]:
        values, actual = map(
            np.concatenate, zip(*((each.values, each.actual) for each, _ in batches), strict=True)
        )
        is_filled = ~np.isnan(actual)
        values, actual = values[is_filled], actual[is_filled]
        median = self.answers(values)
        offsets = (values - median[:, None]) / self.statistics["stretch"]
        return {"stretch": choose_stretch(self.task.levels, offsets, actual - median, np.ones(len(actual)))}

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        quantiles = [
            _list_column(quantile_name(self.name, level), values[..., index])
            for index, level in enumerate(self.task.levels)
        ]
        return [*super().columns(values, actual), *quantiles]

    def details(self, batch: Predictions) -> dict[str, Array]:
        return super().details(batch) | {"low": batch.values[..., 0], "high": batch.values[..., -1]}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        low, *_, high = self.task.levels
        return forecast_blocks(result, interval=f"{100 * low:.6g}% to {100 * high:.6g}%")


def _list_column(name: str, values: Array) -> PredictionColumn:
    return PredictionColumn(pl.Series(name, np.ascontiguousarray(values)).arr.to_list())
