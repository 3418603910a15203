import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.activation.spec import Activation, Floor, Softmax
from layers.runtime.engines import Call, engine
from layers.shapes import checked_axis

Formula = Callable[[Tensor, float, float], Tensor]

FORMULAS: dict[str, Formula] = {
    "relu": lambda x, a, b: torch.where(x <= 0, 0.0, x),
    "sigmoid": lambda x, a, b: (1 + (x / 2).tanh()) / 2,  # 1 / (1 + exp(-x)), without the overflow
    "tanh": lambda x, a, b: a * (b * x).tanh(),
    "linear": lambda x, a, b: a * x + b,
    "bounded_relu": lambda x, a, b: torch.where(x >= a, a, torch.where(x <= b, b, x)),
    "soft_relu": lambda x, a, b: torch.logaddexp(x, torch.zeros_like(x)),
    "leaky_relu": lambda x, a, b: torch.where(x > 0, x, a * x),
    "abs": lambda x, a, b: x * x.sign(),
    "sqrt": lambda x, a, b: x**0.5,
    "square": lambda x, a, b: x * x,
    "gelu": lambda x, a, b: x * (1 + (x / math.sqrt(2)).erf()) / 2,
    "silu": lambda x, a, b: x * (1 + (x / 2).tanh()) / 2,
}

KERNELS: dict[str, Formula] = FORMULAS | {
    "relu": lambda x, a, b: x.relu(),
    "sigmoid": lambda x, a, b: x.sigmoid(),
    "tanh": lambda x, a, b: x.tanh() if a == b == 1 else a * (b * x).tanh(),
    "bounded_relu": lambda x, a, b: F.hardtanh(x, b, a),
    "soft_relu": lambda x, a, b: F.softplus(x),
    "leaky_relu": lambda x, a, b: F.leaky_relu(x, a),
    "abs": lambda x, a, b: x.abs(),
    "sqrt": lambda x, a, b: x.sqrt(),
    "gelu": lambda x, a, b: F.gelu(x),
    "silu": lambda x, a, b: F.silu(x),
}


@engine(Activation, "reference")
def activation_reference(call: Call[Activation], x: Tensor) -> Tensor:
    return FORMULAS[call.layer.function](x, *call.layer.coefficients)


@engine(Activation, "torch")
def activation_torch(call: Call[Activation], x: Tensor) -> Tensor:
    return KERNELS[call.layer.function](x, *call.layer.coefficients)


@engine(Activation, "tuned")
def activation_tuned(call: Call[Activation], x: Tensor) -> Tensor:
    return x.relu_() if call.node.in_place else activation_torch(call, x)


@engine(Floor, "reference", "torch")
def floor(call: Call[Floor], x: Tensor) -> Tensor:
    return x.floor()


def _exponents(call: Call[Softmax], x: Tensor) -> tuple[Tensor, int]:
    """Return the softmax's logits `beta * x`, with the lowest float in the padding, and the axis to sum over."""
    scaled = call.fill_gaps(call.layer.beta * x, torch.finfo(x.dtype).min)
    return scaled, 1 + checked_axis(call.layer.axis, call.node.shape)


@engine(Softmax, "reference")
def softmax_reference(call: Call[Softmax], x: Tensor) -> Tensor:
    scaled, axis = _exponents(call, x)
    powers = (scaled - scaled.amax(axis, keepdim=True)).exp()
    return powers / powers.sum(axis, keepdim=True)


@engine(Softmax, "torch")
def softmax_torch(call: Call[Softmax], x: Tensor) -> Tensor:
    return torch.softmax(*_exponents(call, x))
