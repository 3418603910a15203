import math

import torch
from torch import Tensor

from layers.kinds.standardize.spec import Standardize
from layers.runtime.engines import Call, engine
from layers.runtime.precompute import WeightedAccumulator
from layers.runtime.statistics import Moments, to_channel_rows


@engine(Standardize, "reference", "torch")
def standardize(call: Call[Standardize], x: Tensor, mean: Tensor, inv_std: Tensor) -> Tensor:
    if x.ndim > 3:
        mean, inv_std = (statistic.view(-1, *[1] * (x.ndim - 2)) for statistic in (mean, inv_std))
    return ((x - mean) * inv_std).nan_to_num(0.0, math.inf, -math.inf)


class InputStatistics(WeightedAccumulator[Standardize], of=Standardize):
    def __init__(self, call: Call[Standardize]) -> None:
        super().__init__(call)
        self.moments = Moments()

    def add_weighted(self, values: Tensor, weights: Tensor) -> None:
        self.moments.add(*to_channel_rows(values, self.call.node.shape, weights))

    def finish(self) -> dict[str, Tensor]:
        variance = self.moments.variance
        return {"mean": self.moments.mean, "inv_std": torch.where(variance > 0, variance.rsqrt(), 0.0)}
