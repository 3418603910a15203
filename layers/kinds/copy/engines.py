import torch
from torch import Tensor

from layers.kinds.copy.spec import Copy, Transfer
from layers.runtime.engines import Backward, Call, engine, with_backward


@engine(Copy, "reference", "torch")
def copy(call: Call[Copy], x: Tensor) -> Tensor:
    return x.clone()


@engine(Transfer, "torch")
def transfer(call: Call[Transfer], x: Tensor) -> Tensor:
    """Copy `x` to another device, precision or memory layout.

    The gradient is returned in the layout of `x`, since kernels that mix layouts are several times slower.
    """
    layer = call.layer
    dtype = getattr(torch, layer.precision) if x.is_floating_point() else x.dtype

    def forward(x: Tensor) -> tuple[Tensor, Backward]:
        y = x.to(layer.device, dtype, copy=True, memory_format=getattr(torch, layer.layout))
        return y, lambda dy: (torch.empty_like(x).copy_(dy),)

    return with_backward(forward, x)
