import math

import torch
from torch import Tensor

from layers.kinds.boundary.spec import Output, Scored
from layers.runtime.engines import Call, engine
from layers.runtime.moments import Moments
from layers.runtime.precompute import Accumulator


@engine(Output, "reference", "torch")
def output(call: Call[Output], x: Tensor) -> Tensor:
    return x


@engine(Scored, "reference", "torch")
def scored(call: Call[Scored], x: Tensor, **statistics: Tensor) -> Tensor:
    layer = call.layer
    if layer.members == 1 or call.training:
        return x
    each = torch.unflatten(x, -1, (layer.members, -1))
    return each.log_softmax(-1).logsumexp(-2) - math.log(layer.members) if layer.classes else each.mean(-2)


class TargetStatistics(Accumulator[Scored], of=Scored):
    """Class priors, or the mean and deviation of a number."""

    def __init__(self, call: Call[Scored]) -> None:
        super().__init__(call)
        self.target = call.layer.target
        self.counts = torch.zeros(call.layer.classes, dtype=torch.float64)
        self.moments = Moments()

    def add(self, values: Tensor) -> None:
        if self.call.layer.classes:
            self.counts += torch.bincount(values[values >= 0], minlength=len(self.counts)).cpu()
        else:
            self.moments.add(values.reshape(-1, 1))

    def finish(self) -> dict[str, Tensor]:
        if self.call.layer.classes:
            return {"prior": self.counts / self.counts.sum()}
        deviation = self.moments.variance[0].sqrt()
        return {"mean": self.moments.mean[0], "deviation": torch.where(deviation > 0, deviation, 1.0)}
