from functools import cached_property
from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.objective import Objective
from layers.runtime.statistics import Moments
from layers.tasks.loss import Loss
from layers.tasks.number.settings import HuberOptions
from layers.tasks.number.spec import Regression

R = TypeVar("R", bound=Regression)


def compute_errors(loss: Loss, y: Tensor, wanted: Tensor) -> Tensor:
    """Give the squared, absolute or Huber loss of each value, for two tensors of one shape."""
    if loss.type == "huber":
        return F.huber_loss(y, wanted, reduction="none", delta=HuberOptions.of(loss).delta)
    return (F.mse_loss if loss.type == "mse" else F.l1_loss)(y, wanted, reduction="none")


class RegressionObjective(Objective[R], of=Regression):
    """Regression losses, computed on standardised targets. Targets and predictions are float64, in the user's units."""

    @cached_property
    def _moments(self) -> Moments:
        return Moments()

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._moments.add(self.transform(target), weights)

    def estimate(self) -> dict[str, Tensor]:
        """Give the targets' mean and standard deviation.

        A constant target has the deviation 0, so it is predicted exactly whatever the network gives.
        """
        return {"mean": self._moments.mean, "deviation": self._moments.variance.sqrt()}

    def transform(self, target: Tensor) -> Tensor:
        return target.log1p() if self.task.transform == "log" else target

    @cached_property
    def _unit(self) -> Tensor:
        return torch.where(self.statistics["deviation"] > 0, self.statistics["deviation"], 1.0)

    def standardize(self, target: Tensor) -> Tensor:
        return (self.transform(target) - self.statistics["mean"]) / self._unit

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        return compute_errors(self.task.loss, y.flatten(), self.standardize(target).to(y.dtype))

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        return self.standardize(target).to(y.dtype).reshape(len(y), -1).nan_to_num()

    def unscaled_pair(self, y: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Give the predictions and the targets in the user's units. A missing target counts as exactly predicted."""
        predicted = self.in_own_units(y.reshape(target.shape))
        target = torch.where(target.isnan(), predicted.detach(), target)
        return predicted.to(y.dtype).reshape(y.shape), target.to(y.dtype).reshape(y.shape)

    def in_own_units(self, y: Tensor) -> Tensor:
        """Turn the network's values into float64 in the target's own units."""
        values = y.double() * self.statistics["deviation"] + self.statistics["mean"]
        return values.expm1().clamp(min=0) if self.task.transform == "log" else values

    def predict(self, y: Tensor) -> Tensor:
        return self.in_own_units(y.flatten())
