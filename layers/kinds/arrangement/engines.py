from collections.abc import Sequence

import torch
from torch import Tensor

from layers.kinds.arrangement.spec import Concat, Flatten, MemberConcat, Permute, Reshape, Slice
from layers.runtime.engines import Call, engine
from layers.shapes import Shape, fixed


@engine(Flatten, "reference", "torch")
@engine(Reshape, "reference", "torch")
def reshape(call: Call[Reshape | Flatten], x: Tensor) -> Tensor:
    return x.reshape(x.shape[0], *fixed(call.node.shape))


@engine(Permute, "reference", "torch")
def permute(call: Call[Permute], x: Tensor) -> Tensor:
    return x.permute(0, *(axis + 1 for axis in call.layer.order))


def _region(origin: Sequence[int], extent: Shape) -> tuple[slice, ...]:
    spans = (slice(start, size and start + size) for start, size in zip(origin, extent, strict=True))
    return slice(None), *spans


@engine(Concat, "reference", "torch")
def concat(call: Call[Concat], *inputs: Tensor) -> Tensor:
    if call.layer.origins is None:
        return torch.cat(inputs, 1 + call.layer.joined_axis(call.node.shape))
    whole = inputs[0].new_empty(inputs[0].shape[0], *fixed(call.node.shape))
    for origin, tile in zip(call.layer.origins, inputs, strict=True):
        whole[_region(origin, tile.shape[1:])] = tile
    return whole


@engine(MemberConcat, "reference", "torch")
def member_concat(call: Call[MemberConcat], *inputs: Tensor) -> Tensor:
    return torch.cat([x.unflatten(-1, (call.layer.members, -1)) for x in inputs], -1).flatten(-2)


@engine(Slice, "reference", "torch")
def view(call: Call[Slice], x: Tensor) -> Tensor:
    return x[_region(call.layer.origin, call.node.shape)]
