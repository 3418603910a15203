import math

import torch
from torch import Tensor

from layers.kinds.standardize.spec import Standardize
from layers.runtime.engines import Call, engine
from layers.runtime.moments import Moments
from layers.runtime.precompute import Accumulator
from layers.shapes import channel_axis


@engine(Standardize, "reference", "torch")
def standardize(call: Call[Standardize], x: Tensor, mean: Tensor, inv_std: Tensor) -> Tensor:
    if x.ndim > 3:
        mean, inv_std = (statistic.view(-1, *[1] * (x.ndim - 2)) for statistic in (mean, inv_std))
    return ((x - mean) * inv_std).nan_to_num(0.0, math.inf, -math.inf)


class InputStatistics(Accumulator[Standardize], of=Standardize):
    def __init__(self, call: Call[Standardize]) -> None:
        super().__init__(call)
        self.moments = Moments()

    def add(self, values: Tensor) -> None:
        self.moments.add(values.movedim(1 + channel_axis(self.call.node.shape), -1).flatten(0, -2))

    def finish(self) -> dict[str, Tensor]:
        variance = self.moments.variance
        return {"mean": self.moments.mean, "inv_std": torch.where(variance > 0, variance.rsqrt(), 0.0)}
