from functools import cached_property

import torch
from torch import Tensor

from layers.runtime.statistics import Moments, RowSample, to_channel_rows
from layers.tasks.number.objective import RegressionObjective, compute_errors
from layers.tasks.reconstruction.spec import BOUND, Reconstruction


class ReconstructionObjective(RegressionObjective[Reconstruction], of=Reconstruction):
    """An autoencoder's losses. Targets are the raw input, with NaN for a missing value.

    Predictions are `(entries, width)`, standardised.
    """

    @cached_property
    def _sample(self) -> RowSample:
        return RowSample()

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._sample.add(*to_channel_rows(target, self.task.target.shape, weights))

    def estimate(self) -> dict[str, Tensor]:
        """Give the input's mean and standard deviation for each feature or channel.

        Stray values are clipped first, or one of them would make its whole column look constant.
        """
        center, spread = self._sample.center_and_spread()
        rows, weights = self._sample.rows()
        moments = Moments()
        moments.add(rows.clamp(center - BOUND * spread, center + BOUND * spread), weights)
        deviation = torch.where(moments.variance > 0, moments.variance.sqrt(), 1.0)
        return {"mean": moments.mean, "deviation": deviation}

    def standardize(self, target: Tensor) -> Tensor:
        return super().standardize(target).clamp(-BOUND, BOUND).flatten(1)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        wanted = self.standardize(target).to(y.dtype)
        is_filled = ~wanted.isnan()
        losses = compute_errors(self.task.loss, y, wanted.nan_to_num()) * is_filled
        return losses.sum(1) / is_filled.sum(1).clamp(min=1)

    def predict(self, y: Tensor) -> Tensor:
        return y.double()

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, (predicted - self.comparable(*inputs)).square().nanmean(1).nan_to_num(0.0)]

    def comparable(self, target: Tensor) -> Tensor:
        return self.standardize(target).double()
