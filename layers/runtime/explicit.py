"""Put a backward pass that is written out by hand into autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Backward = Callable[[Tensor], tuple[Tensor | None, ...]]
"""From the gradient of the output to the gradient of each argument."""
Forward = Callable[..., tuple[Tensor, Backward]]


class _Explicit(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: Forward, *tensors: Tensor) -> Tensor:
        y, context.run_backward = forward(*tensors)
        return y.detach()  # a view made in here could not be changed in place later

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.run_backward(dy)


def with_backward(forward: Forward, *tensors: Tensor) -> Tensor:
    """Call `forward(*tensors)`, which returns its output and its own backward pass."""
    y: Tensor = _Explicit.apply(forward, *tensors)
    return y
