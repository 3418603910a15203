import math

import torch
from torch import Tensor

from layers.tasks.number.objective import RegressionObjective
from layers.tasks.tweedie.spec import LOG_BOUND, TweedieRegression


def compute_deviances(log_means: Tensor, wanted: Tensor, power: float) -> Tensor:
    """Give the Tweedie deviance of each value, which is 0 where the predicted mean equals it."""
    if power == 1:
        return 2 * (torch.xlogy(wanted, wanted) - wanted * log_means - wanted + log_means.exp())
    low, high = 1 - power, 2 - power
    return 2 * (
        wanted**high / (low * high) - wanted * (low * log_means).exp() / low + (high * log_means).exp() / high
    )


class TweedieObjective(RegressionObjective[TweedieRegression], of=TweedieRegression):
    """The Tweedie deviance, with amounts in units of the training mean."""

    def standardize(self, target: Tensor) -> Tensor:
        return target / torch.where(self.statistics["mean"] > 0, self.statistics["mean"], 1.0)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        log_means = y.flatten().clamp(-LOG_BOUND, LOG_BOUND)
        return compute_deviances(log_means, self.standardize(target).to(y.dtype), self.task.power)

    def in_own_units(self, y: Tensor) -> Tensor:
        return y.clamp(-LOG_BOUND, LOG_BOUND).double().exp() * self.statistics["mean"]

    def average(self, members: Tensor) -> Tensor:
        """Average the members' means and not their logarithms, which would add up to too little."""
        return members.logsumexp(-2) - math.log(members.shape[-2])
