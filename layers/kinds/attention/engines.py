import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.attention.spec import Attention, CrossAttention
from layers.kinds.dropout.engines import dropped
from layers.runtime.batch import Steps
from layers.runtime.engines import Call, Kernel, engine

Attend = Callable[[Call[Attention], Tensor, Tensor, Tensor, Tensor | None], Tensor]
"""Takes the call, the queries, keys and values as `(batch, heads, time, size)`, and a mask of the visible keys.

Without a mask, all keys are visible, or for a causal layer the earlier ones.
"""


def _turned(call: Call[Attention], x: Tensor, first_step: int) -> Tensor:
    rates = call.layer.turning_rates(x.shape[-1])
    if not rates:
        return x
    steps = first_step + torch.arange(x.shape[-2]).double()
    angles = torch.outer(steps, torch.tensor(rates, dtype=torch.float64))
    cos, sin = angles.cos().to(x), angles.sin().to(x)
    a, b, odd = x.tensor_split([len(rates), 2 * len(rates)], -1)
    return torch.cat([a * cos - b * sin, a * sin + b * cos, odd], -1)


def _flag_real_keys(steps: Steps) -> Tensor:
    visible = steps.mask[:, None, None].clone()
    visible[..., 0] = True  # or an empty sequence would divide by zero
    return visible


def _split_heads(call: Call[Attention], joint: Tensor, parts: int) -> Tensor:
    """From `(batch, time, parts * features)` to `(parts, batch, heads, time, size)`."""
    return joint.view(*joint.shape[:2], parts, call.layer.heads, -1).permute(2, 0, 3, 1, 4)


def attending_to_itself(attend: Attend) -> Kernel:
    """Make a kernel from `attend`, by adding the input and output projections and the rotary positions."""

    def kernel(
        call: Call[Attention],
        x: Tensor,
        in_proj_weight: Tensor,
        in_proj_bias: Tensor,
        out_proj_weight: Tensor,
        out_proj_bias: Tensor,
    ) -> Tensor:
        q, k, v = _split_heads(call, F.linear(call.fill_gaps(x), in_proj_weight, in_proj_bias), 3)
        carried, visible = call.carried, None
        earlier = carried["keys"].shape[2] if carried else 0
        q, k = _turned(call, q, earlier), _turned(call, k, earlier)
        if carried:
            k, v = torch.cat([carried["keys"], k], 2), torch.cat([carried["values"], v], 2)
            visible = q.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(earlier)
        if carried is not None:
            carried["keys"], carried["values"] = k, v
        if call.steps is not None and not call.layer.causal:  # looking back never meets padding
            visible = _flag_real_keys(call.steps)
        mixed = attend(call, q, k, v, visible)
        return F.linear(mixed.transpose(1, 2).flatten(2), out_proj_weight, out_proj_bias)

    return kernel


def attending_to_memory(attend: Attend) -> Kernel:
    """Make a kernel from `attend` whose keys and values come from the second input."""

    def kernel(call: Call[CrossAttention], x: Tensor, memory: Tensor, **weights: Tensor) -> Tensor:
        steps = call.input_steps[1] if call.input_steps else None
        kept = {} if call.carried is None else call.carried
        if not kept:  # the memory stays the same while a sequence is written
            memory = memory if steps is None else torch.where(steps.mask[..., None], memory, 0)
            joint = F.linear(memory, weights["memory_weight"], weights["memory_bias"])
            kept["keys"], kept["values"] = _split_heads(call, joint, 2)
        (q,) = _split_heads(
            call, F.linear(call.fill_gaps(x), weights["query_weight"], weights["query_bias"]), 1
        )
        mixed = attend(
            call, q, kept["keys"], kept["values"], None if steps is None else _flag_real_keys(steps)
        )
        return F.linear(
            mixed.transpose(1, 2).flatten(2), weights["out_proj_weight"], weights["out_proj_bias"]
        )

    return kernel


def _scores(call: Call[Attention], q: Tensor, k: Tensor, visible: Tensor | None) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if call.layer.causal and visible is None:
        visible = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    return scores if visible is None else scores.masked_fill(~visible, -math.inf)


def attend_reference(
    call: Call[Attention], q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None
) -> Tensor:
    scores = _scores(call, q, k, visible)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    weights = powers / powers.sum(-1, keepdim=True)
    return (dropped(weights, call.layer.dropout, call.home) if call.training else weights) @ v


def attend_torch(call: Call[Attention], q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None) -> Tensor:
    if call.training and call.layer.dropout:  # the fused kernel would draw another mask than the reference
        return dropped(_scores(call, q, k, visible).softmax(-1), call.layer.dropout, call.home) @ v
    return F.scaled_dot_product_attention(q, k, v, visible, is_causal=call.layer.causal and visible is None)


engine(Attention, "reference")(attending_to_itself(attend_reference))
engine(Attention, "torch")(attending_to_itself(attend_torch))
engine(CrossAttention, "reference")(attending_to_memory(attend_reference))
engine(CrossAttention, "torch")(attending_to_memory(attend_torch))
