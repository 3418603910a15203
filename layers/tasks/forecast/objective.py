import math
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.objective import Objective, RevisingObjective
from layers.tasks.forecast.following import DOUBT, NARROWEST, SLACK, WIDEST
from layers.tasks.forecast.spec import START, Forecast, QuantileForecast, TweedieForecast
from layers.tasks.number.objective import compute_errors
from layers.tasks.quantiles.objective import PinballObjective
from layers.tasks.tweedie.objective import compute_deviances
from layers.tasks.tweedie.spec import LOG_BOUND

BOUND = 20.0
"""The loss clips targets to this many spreads from their window's level (its mean), so that one jump cannot dominate
it.
"""
OFTEN = 0.01
"""If a target is never negative and at least this share of its steps are 0, its forecasts are clipped at 0."""

RARELY = 0.02
"""A history without any amount is first taken to be that of a series with a typical amount at this share of its steps.
"""

F_co = TypeVar("F_co", bound=Forecast, covariant=True)


class ForecastObjective(Objective[F_co], of=Forecast):
    """Losses on forecasts. Targets are `(windows, horizon)` in the user's units, with NaN for a missing step.

    A window's loss is the mean over its horizon, with 0 for a missing step. A window whose history is constant is
    forecast to stay constant, and its loss is 0.
    """

    _filled = _zeros = _negatives = 0

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._filled += int((~target.isnan()).sum())
        self._zeros += int((target == 0).sum())
        self._negatives += int((target < 0).sum())

    def estimate(self) -> dict[str, Tensor]:
        stops_at_zero = not self._negatives and self._zeros >= OFTEN * self._filled
        return {"floor": torch.tensor(0.0 if stops_at_zero else -math.inf)}

    def starting_bias(self) -> Tensor:
        return torch.zeros(self.task.own_width)

    def loss_input(self, y: Tensor) -> Tensor:
        return torch.unflatten(y[:, : self.task.own_width], 1, self.task.value_shape)

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        return self.scale_target(y, target).nan_to_num(0.0)

    def unscaled_pair(self, y: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Give the forecasts and the targets in the user's units. A missing step counts as exactly predicted.

        The forecasts are not cut off at the statistic `floor`, since no gradient would pass the cut.
        """
        level, spread, *anchor = (y[:, place, None].detach() for place in self.task.scale_places)
        predicted = self.loss_input(y) * spread + level + sum(anchor)
        return predicted, torch.where(target.isnan(), predicted.detach(), target.to(y.dtype))

    def scale_target(self, y: Tensor, target: Tensor) -> Tensor:
        """Scale the target to `(target - level) / spread`, clipped to `BOUND`, by its history's level and spread.

        A missing step or a constant history gives NaN.
        """
        level, spread, *anchor = (y[:, place, None].detach() for place in self.task.scale_places)
        target = target - anchor[0] if anchor else target
        return ((target - level) / torch.where(spread > 0, spread, math.nan)).clamp(-BOUND, BOUND).to(y.dtype)

    def compute_step_losses(self, values: Tensor, wanted: Tensor) -> Tensor:
        return compute_errors(self.task.loss, values, wanted)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        wanted = self.scale_target(y, target)
        is_filled = ~wanted.isnan()
        losses = self.compute_step_losses(self.loss_input(y), wanted.nan_to_num(0.0))
        return (losses * is_filled).sum(1) / self.task.target.shape[0]

    def predict_scaled(self, y: Tensor) -> Tensor:
        return self.loss_input(y)

    def predict(self, y: Tensor) -> Tensor:
        values = self.predict_scaled(y).double()
        level, spread, *anchor = (
            y[:, place].view(-1, *[1] * (values.ndim - 1)) for place in self.task.scale_places
        )
        return torch.maximum(values * spread + level + sum(anchor), self.statistics["floor"])


class QuantileForecastObjective(
    PinballObjective[QuantileForecast],
    RevisingObjective[QuantileForecast],
    ForecastObjective[QuantileForecast],
    of=QuantileForecast,
):
    """The pinball loss on forecasts. Predictions are `(windows, horizon, levels)`."""

    def compute_step_losses(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self.compute_pinball(values, wanted)

    def predict_scaled(self, y: Tensor) -> Tensor:
        return self.stretch(self.loss_input(y), self.statistics["stretch"])

    def revise(self, values: Tensor, earlier: Tensor, actual: Tensor) -> Tensor:
        """Widen or narrow each window's quantiles, by the rule that the module `following` describes."""
        levels, middle = self.task.levels, self.task.median_index
        offsets = earlier[..., [0, -1]] - earlier[..., middle, None]  # (windows, precedents, horizon, 2)
        errors = (actual - earlier[..., middle]).unsqueeze(-1)
        is_counted = (offsets != 0) & ~errors.isnan()
        needed = torch.where(is_counted, errors / offsets, 0).flatten(1)
        counts = is_counted.to(values.dtype).sum(2)
        misses = (counts[..., 0] * levels[0] + counts[..., 1] * (1 - levels[-1])).sum(1)
        forecasts = counts.sum(2).clamp(max=1).sum(1)
        rank = (misses - 1 + SLACK).clamp(min=0).long()
        best = needed.sort(1, descending=True).values.gather(1, rank[:, None])[:, 0].clamp(NARROWEST, WIDEST)
        factor = 1 + (best - 1) * _trust(misses) * _trust(forecasts)
        median = values[..., middle, None]
        return torch.maximum(median + (values - median) * factor[:, None, None], self.statistics["floor"])


def _trust(evidence: Tensor) -> Tensor:
    return evidence**2 / (evidence**2 + DOUBT**2)


class TweedieForecastObjective(ForecastObjective[TweedieForecast], of=TweedieForecast):
    """The Tweedie deviance of forecasts, with amounts in units of the training mean."""

    _total = _log_total = 0.0

    def observe(self, target: Tensor, weights: Tensor) -> None:
        super().observe(target, weights)
        self._total += float(target.nansum())
        self._log_total += float(target[target > 0].log().sum())

    def estimate(self) -> dict[str, Tensor]:
        amounts = self._filled - self._zeros - self._negatives
        mean, typical = (
            (self._total / self._filled, math.exp(self._log_total / amounts)) if amounts else (1, 1)
        )
        found = {"mean": mean, "least": RARELY * typical}
        return {name: torch.tensor(value, dtype=torch.float64) for name, value in found.items()}

    def measure_base(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Give what each window's forecast is a multiple of, and whether its history is a constant amount."""
        level, spread, *anchor = (y[:, place, None].detach().double() for place in self.task.scale_places)
        level = level + sum(anchor)
        return torch.where(level > 0, level, self.statistics["least"]), (level > 0) & (spread == 0)

    def compare_in_means(self, y: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Give each window's base and its targets, in units of the training mean.

        A constant history has NaN targets.
        """
        (base, is_constant), mean = self.measure_base(y), self.statistics["mean"]
        return (base / mean).to(y.dtype), torch.where(is_constant, math.nan, target / mean).to(y.dtype)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        base, wanted = self.compare_in_means(y, target)
        shares = F.softplus((self.loss_input(y) + START).clamp(min=-LOG_BOUND))
        deviances = compute_deviances((base * shares).log(), wanted.nan_to_num(0.0), self.task.power)
        return (deviances * ~wanted.isnan()).sum(1) / self.task.target.shape[0]

    def predict(self, y: Tensor) -> Tensor:
        base, is_constant = self.measure_base(y)
        return torch.where(is_constant, base, base * F.softplus(self.loss_input(y) + START))
