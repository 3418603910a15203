"""Scoring forecasts against the seasonal naive baseline. The sampler supplies that baseline and MASE's scale."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from layers.tasks.forecast.spec import Forecast, QuantileForecast, TweedieForecast
from layers.tasks.forecast.window.spec import HISTORY
from trainer.data.rows import Array, Samples, Split, first_true, values_of
from trainer.figures.blocks import Block
from trainer.scores.metrics import Metric, Predictions, as_rows
from trainer.scores.regression import MeanAbsoluteError, RootMeanSquaredError
from trainer.tasks.evaluator_abilities import Suggestion, SuggestsOptions
from trainer.tasks.forecast.metrics import Bias, ScaledError, SymmetricPercentageError, compute_scaled_errors
from trainer.tasks.forecast.report import draw_forecast_blocks
from trainer.tasks.forecast.sampler import WindowSampler
from trainer.tasks.forecast.sparse import choose_mean_loss
from trainer.tasks.quantiles.evaluator import PinballEvaluator
from trainer.tasks.result import EvaluationResult
from trainer.tasks.tweedie.evaluator import make_negative_error

F = TypeVar("F", bound=Forecast)


class ForecastEvaluator(SuggestsOptions[F], of=Forecast):
    """Scores and shows a forecast with one value for each step of the horizon."""

    lists_mistakes = False

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [
            MeanAbsoluteError(),
            RootMeanSquaredError(),
            SymmetricPercentageError(),
            ScaledError(),
            Bias(),
        ]

    def suggest_options(self, splits: Mapping[str, Split]) -> list[Suggestion]:
        if self.task.loss.type not in ("mae", "huber", "quantile") or self.task.loss.own:
            return []
        stored = WindowSampler(splits["train"]).stored
        series = stored.grid.series
        training = np.flatnonzero(np.arange(len(series)) < stored.ends[series])
        loss = choose_mean_loss(values_of(stored.targets[self.name]), series, training)
        reason = f"`{self.name}` is often 0, and its medians add up to too little"
        return [Suggestion("loss", loss, reason)] if loss else []

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        return [batch.split_into_numbers()]

    def rounding_scale(self, values: Array, samples: Samples) -> Array:
        """Give the largest absolute value in each window's forecast and history, or 1 if all are 0.

        The history counts, since a forecast near 0 is a small difference of amounts of its size.
        """
        target, history = self.task.target, values_of(samples.inputs[HISTORY])
        past = np.nan_to_num(history[..., target.position * history.shape[-1] // target.series])
        largest = np.abs(np.hstack([as_rows(values), past])).max(1).reshape(-1, *[1] * (values.ndim - 1))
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
            **{name: batch.context[name] for name in ("series", "origin", "recent", "naive")},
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


class TweedieForecastEvaluator(ForecastEvaluator[TweedieForecast], of=TweedieForecast):
    """Scores forecasts of means. `rmse` leads, since for sparse amounts a forecast of 0 has the least `mae`."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        metrics = super().metrics(labels, samples)
        return sorted(metrics, key=lambda metric: not isinstance(metric, RootMeanSquaredError))

    def check(self, split: Split) -> None:
        stored = WindowSampler(split).stored
        first, last = stored.grid.find_series(split.rows[[0, -1]])
        values, start = values_of(stored.targets[self.name]), int(stored.grid.starts[first])
        if (step := first_true(values[start : stored.grid.ends[last]] < 0)) is not None:
            raise make_negative_error(self.name, values[start + step], stored.place(start + step))

    def loss_definition(self) -> Hashable:
        """Include the training mean, since the loss is measured in that unit."""
        return super().loss_definition(), f"{self.statistics['mean']:.3g}"

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return draw_forecast_blocks(result, interval=None, squares_errors=True)
