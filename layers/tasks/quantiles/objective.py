from functools import cached_property

import torch
from torch import Tensor

from layers.runtime.statistics import RowSample
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.quantiles.spec import QuantileRegression


class QuantileObjective(RegressionObjective[QuantileRegression], of=QuantileRegression):
    """The pinball loss, averaged over the levels. Predictions are `(entries, levels)`."""

    @cached_property
    def _sample(self) -> RowSample:
        return RowSample()

    @cached_property
    def _levels(self) -> Tensor:
        return torch.tensor(self.task.levels, dtype=torch.float64, device=self.statistics["mean"].device)

    def observe(self, target: Tensor, weights: Tensor) -> None:
        super().observe(target, weights)
        self._sample.add(self.transformed(target)[:, None], weights)

    def estimate(self) -> dict[str, Tensor]:
        found = super().estimate()
        quantiles = self._sample.quantiles(self.task.levels)[:, 0]
        marginal = (quantiles - found["mean"].cpu()) / found["deviation"].cpu()
        return found | {"marginal": marginal.nan_to_num(0.0, 0.0, 0.0)}

    def constant_output(self) -> Tensor:
        return stretched(self.statistics["marginal"], 1 / self.statistics["stretch"], self.task.median_index)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        return pinball(y, self.standardized(target).to(y.dtype), self._levels)

    def predict(self, y: Tensor) -> Tensor:
        return self.in_own_units(stretched(y, self.statistics["stretch"], self.task.median_index))

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, predicted[:, self.task.median_index]]


def pinball(quantiles: Tensor, wanted: Tensor, levels: Tensor) -> Tensor:
    """The mean over the levels, which lie along the last axis of `quantiles`."""
    shortfall = wanted.unsqueeze(-1) - quantiles
    return (shortfall * (levels.to(shortfall.dtype) - (shortfall < 0).to(shortfall.dtype))).mean(-1)


def stretched(quantiles: Tensor, factors: Tensor, median_index: int) -> Tensor:
    """In rising order, with their distances from the median times `factors`."""
    quantiles = quantiles.sort(-1).values
    median = quantiles[..., median_index, None]
    return (median + (quantiles - median) * factors).sort(-1).values
