from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor

from layers.runtime.objective import Objective
from layers.runtime.statistics import RowSample
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.quantiles.spec import QuantileRegression, QuantileTask

Q = TypeVar("Q", bound=QuantileTask)


class PinballObjective(Objective[Q]):
    """What the objectives of all tasks that predict quantiles share. The quantiles lie along the last axis."""

    @cached_property
    def _levels(self) -> Tensor:
        return torch.tensor(self.task.levels, dtype=torch.float64, device=self.statistics["stretch"].device)

    def compute_pinball(self, quantiles: Tensor, wanted: Tensor) -> Tensor:
        """Give the pinball loss for each wanted value, as a mean over the levels."""
        shortfall = wanted.unsqueeze(-1) - quantiles
        slopes = self._levels.to(shortfall.dtype) - (shortfall < 0).to(shortfall.dtype)
        return (shortfall * slopes).mean(-1)

    def stretch(self, quantiles: Tensor, factors: Tensor) -> Tensor:
        """Sort the quantiles, multiply their distances from the median by `factors`, and sort them again."""
        quantiles = quantiles.sort(-1).values
        median = quantiles[..., self.task.median_index, None]
        return (median + (quantiles - median) * factors).sort(-1).values

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, predicted[..., self.task.median_index]]


class QuantileObjective(
    PinballObjective[QuantileRegression], RegressionObjective[QuantileRegression], of=QuantileRegression
):
    """The pinball loss, averaged over the levels. Predictions are `(entries, levels)`."""

    @cached_property
    def _sample(self) -> RowSample:
        return RowSample()

    def observe(self, target: Tensor, weights: Tensor) -> None:
        super().observe(target, weights)
        self._sample.add(self.transform(target)[:, None], weights)

    def estimate(self) -> dict[str, Tensor]:
        found = super().estimate()
        quantiles = self._sample.quantiles(self.task.levels)[:, 0]
        marginal = (quantiles - found["mean"].cpu()) / found["deviation"].cpu()
        return found | {"marginal": marginal.nan_to_num(0.0, 0.0, 0.0)}

    def constant_output(self) -> Tensor:
        return self.stretch(self.statistics["marginal"], 1 / self.statistics["stretch"])

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        return self.compute_pinball(y, self.standardize(target).to(y.dtype))

    def predict(self, y: Tensor) -> Tensor:
        return self.in_own_units(self.stretch(y, self.statistics["stretch"]))
