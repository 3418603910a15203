import torch
from torch import Tensor

from layers.kinds.copy.spec import Copy, Transfer
from layers.runtime.engines import Call, engine


@engine(Copy, "reference", "torch")
def copy(call: Call[Copy], x: Tensor) -> Tensor:
    return x.clone()


@engine(Transfer, "torch")
def transfer(call: Call[Transfer], x: Tensor) -> Tensor:
    layer = call.layer
    dtype = getattr(torch, layer.precision) if x.is_floating_point() else x.dtype
    return x.to(layer.device, dtype, copy=True, memory_format=getattr(torch, layer.layout))
