import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.robust_scale.spec import FARTHEST, RobustScale
from layers.runtime.engines import Call, engine
from layers.runtime.precompute import WeightedAccumulator
from layers.runtime.statistics import RowSample, to_channel_rows


@engine(RobustScale, "reference", "torch")
def robust_scale(
    call: Call[RobustScale], x: Tensor, center: Tensor, inv_spread: Tensor, low: Tensor, high: Tensor
) -> Tensor:
    if x.ndim > 3:
        per_channel = (-1, *[1] * (x.ndim - 2))
        center, inv_spread, low, high = (each.view(per_channel) for each in (center, inv_spread, low, high))
    z = ((x - center) * inv_spread).nan_to_num(0.0).clamp(-FARTHEST, FARTHEST)
    inside, margin = z.clamp(low, high), call.layer.margin
    return inside + F.softsign((z - inside) / margin) * margin


class RobustStatistics(WeightedAccumulator[RobustScale], of=RobustScale):
    def __init__(self, call: Call[RobustScale]) -> None:
        super().__init__(call)
        self.sample = RowSample()

    def add_weighted(self, values: Tensor, weights: Tensor) -> None:
        self.sample.add(*to_channel_rows(values, self.call.node.shape, weights))

    def finish(self) -> dict[str, Tensor]:
        center, spread = self.sample.center_and_spread()
        inv_spread, reach = torch.where(spread > 1 / FARTHEST, 1 / spread, 0.0), self.call.layer.reach
        low, high = (
            ((end - center) * inv_spread).nan_to_num(0.0) for end in (self.sample.lowest, self.sample.highest)
        )
        return {
            "center": center,
            "inv_spread": inv_spread,
            "low": low.clamp(-reach, 0),
            "high": high.clamp(0, reach),
        }
