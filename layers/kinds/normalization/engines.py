import math

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.base import Layer
from layers.kinds.normalization.spec import L2Norm, LayerNorm, LocalResponseNorm
from layers.runtime.engines import Call, engine
from layers.shapes import channel_axis


def _axis(call: Call[Layer]) -> int:
    return 1 + channel_axis(call.node.shape)


@engine(LocalResponseNorm, "reference")
def local_response_reference(call: Call[LocalResponseNorm], x: Tensor) -> Tensor:
    layer, sums = call.layer, x**2
    for axis in (1,) if layer.region == "across" else (2, 3):
        positions = torch.arange(x.shape[axis])
        is_near = (positions[:, None] - positions).abs() <= layer.size // 2
        sums = (sums.movedim(axis, -1) @ is_near.double()).movedim(-1, axis)
    return x / (layer.k + layer.alpha * sums).pow(layer.beta)


@engine(LocalResponseNorm, "torch")
def local_response_torch(call: Call[LocalResponseNorm], x: Tensor) -> Tensor:
    layer, reach = call.layer, call.layer.size // 2
    size = 2 * reach + 1
    if layer.region == "across":
        return F.local_response_norm(x, size, layer.alpha * size, layer.beta, layer.k)
    sums = F.avg_pool2d(F.pad(x.square(), [reach] * 4), size, 1, divisor_override=1)  # see `_torch_can_pad`
    return x / (layer.k + layer.alpha * sums).pow(layer.beta)


@engine(L2Norm, "reference")
def l2_norm_reference(call: Call[L2Norm], x: Tensor) -> Tensor:
    return x / (x * x).sum(_axis(call), keepdim=True).clamp(min=call.layer.epsilon).sqrt()


@engine(L2Norm, "torch")
def l2_norm_torch(call: Call[L2Norm], x: Tensor) -> Tensor:
    return F.normalize(x, dim=_axis(call), eps=math.sqrt(call.layer.epsilon))  # torch bounds the norm itself


@engine(LayerNorm, "reference")
def layer_norm_reference(call: Call[LayerNorm], x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    runs = torch.unflatten(x.movedim(_axis(call), -1), -1, (call.layer.groups, -1))
    centred = runs - runs.mean(-1, keepdim=True)
    whitened = centred / ((centred * centred).mean(-1, keepdim=True) + call.layer.epsilon).sqrt()
    return (weight * whitened.flatten(-2) + bias).movedim(-1, _axis(call))


@engine(LayerNorm, "torch")
def layer_norm_torch(call: Call[LayerNorm], x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    layer, x = call.layer, x.movedim(_axis(call), -1)
    if layer.groups == 1:
        return F.layer_norm(x, weight.shape, weight, bias, layer.epsilon).movedim(-1, _axis(call))
    runs = x.unflatten(-1, (layer.groups, -1))
    whitened = F.layer_norm(runs, runs.shape[-1:], eps=layer.epsilon).flatten(-2)
    return torch.addcmul(bias, whitened, weight).movedim(-1, _axis(call))
