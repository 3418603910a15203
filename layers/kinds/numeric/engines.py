import math

import torch
from torch import Tensor

from layers.kinds.numeric.spec import Periodic, PiecewiseLinear
from layers.runtime.engines import Call, engine
from layers.runtime.precompute import WeightedAccumulator
from layers.runtime.statistics import RowSample, to_channel_rows


@engine(PiecewiseLinear, "reference", "torch")
def piecewise_linear(call: Call[PiecewiseLinear], x: Tensor, start: Tensor, slope: Tensor) -> Tensor:
    return ((x.unsqueeze(-1) - start) * slope).clamp(0, 1).flatten(-2)


@engine(Periodic, "reference", "torch")
def periodic(call: Call[Periodic], x: Tensor, frequency: Tensor) -> Tensor:
    angles = x.unsqueeze(-1) * (2 * math.pi * frequency)
    return torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)


class BinEdges(WeightedAccumulator[PiecewiseLinear], of=PiecewiseLinear):
    def __init__(self, call: Call[PiecewiseLinear]) -> None:
        super().__init__(call)
        self.sample = RowSample()

    def add_weighted(self, values: Tensor, weights: Tensor) -> None:
        self.sample.add(*to_channel_rows(values, self.call.node.input_shapes[0], weights))

    def finish(self) -> dict[str, Tensor]:
        rows, weights = self.sample.rows()
        edges = torch.stack([_edges(column, weights, self.call.layer.bins) for column in rows.T])
        widths = edges.diff()
        return {"start": edges[:, :-1], "slope": torch.where(widths > 0, 1 / widths, 0.0)}


def _edges(column: Tensor, row_weights: Tensor, bins: int) -> Tensor:
    """Compute a column's `bins + 1` bin edges from its weighted quantiles.

    If there are too few distinct edges, the last one is repeated.
    """
    values, places = column[column.isfinite()].unique(return_inverse=True)
    edges: Tensor = values if len(values) else column.new_zeros(1)
    if len(values) > bins + 1:
        weights = places.bincount(row_weights[column.isfinite()])
        for _ in range(bins):
            weights = weights.clamp(max=weights.sum() / bins)
        reached = weights.cumsum(0)
        inner = torch.searchsorted(reached, reached[-1] * torch.arange(1, bins) / bins)
        edges = torch.cat([values[:1], values[inner], values[-1:]]).unique()
    return torch.cat([edges, edges[-1:].expand(bins + 1 - len(edges))])
