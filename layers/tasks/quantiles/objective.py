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
        return self._stretched(self.statistics["marginal"], 1 / self.statistics["stretch"])

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        shortfall = self.standardized(target).to(y.dtype)[:, None] - y
        return (shortfall * (self._levels.to(y.dtype) - (shortfall < 0).to(y.dtype))).mean(1)

    def predict(self, y: Tensor) -> Tensor:
        stretched = self._stretched(y.sort(1).values, self.statistics["stretch"])
        return self.in_own_units(stretched.sort(1).values)

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, predicted[:, self.task.median_index]]

    def _stretched(self, quantiles: Tensor, factors: Tensor) -> Tensor:
        median = quantiles[..., self.task.median_index, None]
        return median + (quantiles - median) * factors
