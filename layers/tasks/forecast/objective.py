import math
from typing import TypeVar

import torch
from torch import Tensor

from layers.runtime.objective import Objective
from layers.tasks.forecast.spec import Forecast, QuantileForecast
from layers.tasks.number.objective import compute_errors
from layers.tasks.quantiles.objective import PinballObjective

BOUND = 20.0
"""The loss clips targets to this many spreads from their window's level (its mean), so that one jump cannot dominate
it.
"""
OFTEN = 0.01
"""If a target is never negative and at least this share of its steps are 0, its forecasts are clipped at 0."""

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
    PinballObjective[QuantileForecast], ForecastObjective[QuantileForecast], of=QuantileForecast
):
    """The pinball loss on forecasts. Predictions are `(windows, horizon, levels)`."""

    def compute_step_losses(self, values: Tensor, wanted: Tensor) -> Tensor:
        return self.compute_pinball(values, wanted)

    def predict_scaled(self, y: Tensor) -> Tensor:
        return self.stretch(self.loss_input(y), self.statistics["stretch"])
