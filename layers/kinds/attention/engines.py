import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.attention.spec import Attention
from layers.kinds.dropout.engines import dropped
from layers.runtime.engines import Call, Kernel, engine


def _turned(call: Call[Attention], x: Tensor) -> Tensor:
    rates = call.layer.turning_rates(x.shape[-1])
    if not rates:
        return x
    angles = torch.outer(torch.arange(x.shape[-2]).double(), torch.tensor(rates, dtype=torch.float64))
    cos, sin = angles.cos().to(x), angles.sin().to(x)
    a, b, odd = x.tensor_split([len(rates), 2 * len(rates)], -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos, odd], -1)


def projected(attend: Callable[[Call[Attention], Tensor, Tensor, Tensor, Tensor | None], Tensor]) -> Kernel:
    """Make an attention kernel from `attend`, by adding the input and output projections and the rotary positions.

    `attend` takes the call, the queries, keys and values as `(batch, heads, time, size)`, and a mask of the visible
    keys or `None`.
    """

    def kernel(
        call: Call[Attention],
        x: Tensor,
        in_proj_weight: Tensor,
        in_proj_bias: Tensor,
        out_proj_weight: Tensor,
        out_proj_bias: Tensor,
    ) -> Tensor:
        joint = F.linear(call.fill_gaps(x), in_proj_weight, in_proj_bias)
        q, k, v = joint.view(*x.shape[:2], 3, call.layer.heads, -1).permute(2, 0, 3, 1, 4)
        visible = None
        if call.steps is not None and not call.layer.causal:  # looking back never meets padding
            visible = call.steps.mask[:, None, None].clone()
            visible[..., 0] = True  # or an empty sequence would divide by zero
        mixed = attend(call, _turned(call, q), _turned(call, k), v, visible)
        return F.linear(mixed.transpose(1, 2).flatten(2), out_proj_weight, out_proj_bias)

    return kernel


def _scores(call: Call[Attention], q: Tensor, k: Tensor, visible: Tensor | None) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if call.layer.causal:
        visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    return scores if visible is None else scores.masked_fill(~visible, -math.inf)


@engine(Attention, "reference")
@projected
def attention_reference(
    call: Call[Attention], q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None
) -> Tensor:
    scores = _scores(call, q, k, visible)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    weights = powers / powers.sum(-1, keepdim=True)
    return (dropped(weights, call.layer.dropout, call.home) if call.training else weights) @ v


@engine(Attention, "torch")
@projected
def attention_torch(call: Call[Attention], q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None) -> Tensor:
    if call.training and call.layer.dropout:  # the fused kernel would draw another mask than the reference
        return dropped(_scores(call, q, k, visible).softmax(-1), call.layer.dropout, call.home) @ v
    return F.scaled_dot_product_attention(q, k, v, visible, is_causal=call.layer.causal)
