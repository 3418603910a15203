import torch
from torch import Tensor

from layers.kinds.boundary.spec import Output, Scored
from layers.runtime.engines import Call, engine
from layers.runtime.objective import objective_for
from layers.runtime.precompute import WeightedAccumulator


@engine(Output, "reference", "torch")
def output(call: Call[Output], x: Tensor) -> Tensor:
    return x


@engine(Scored, "reference", "torch")
def scored(call: Call[Scored], x: Tensor, **statistics: Tensor) -> Tensor:
    layer = call.layer
    if layer.members == 1 or call.training:
        return x
    return objective_for(layer.task, statistics).average(torch.unflatten(x, -1, (layer.members, -1)))


class TargetStatistics(WeightedAccumulator[Scored], of=Scored):
    def __init__(self, call: Call[Scored]) -> None:
        super().__init__(call)
        self.target = call.layer.target
        self.objective = objective_for(call.layer.task, {})

    def add_weighted(self, values: Tensor, weights: Tensor) -> None:
        self.objective.observe(values, weights)

    def finish(self) -> dict[str, Tensor]:
        return self.objective.estimate()
