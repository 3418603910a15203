"""A GRU whose loop over time holds only what depends on the previous step.

oneDNN does not serve torch's GRU, whose loop records a dozen small operations per step for autograd. Here the
input products are one matrix product, the directions share each operation, and the backward loop is written
out. D counts directions, T steps, B the batch and H the hidden size.
"""

import torch
from torch import Tensor

from layers.runtime.engines import Backward, with_backward


def gru_side_by_side(
    x: Tensor, weight_ih: Tensor, weight_hh: Tensor, bias_ih: Tensor, bias_hh: Tensor
) -> Tensor:
    """`(D, T, B, features)` to `(D, T, B, H)`. Each tensor has a leading axis for the direction."""
    p = torch.baddbmm(bias_ih.unsqueeze(1), x.flatten(1, 2), weight_ih.mT).view(*x.shape[:3], -1)
    return with_backward(_recurrence, p.to(weight_hh.dtype), weight_hh, bias_hh)


def _recurrence(p: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
    directions, time, batch, _ = p.shape
    hidden = weight.shape[2]
    p = p.transpose(0, 1)  # from here on time comes first, so that each step is one block of memory
    q, h = p.new_empty(p.shape), p.new_zeros(time + 1, directions, batch, hidden)
    gates, n = p.new_empty(time, directions, batch, 2 * hidden), torch.empty_like(h[1:])
    (p_gates, p_n), (q_gates, q_n), (r, z) = p.split(2 * hidden, 3), q.split(2 * hidden, 3), gates.chunk(2, 3)

    states, offset, transposed = h.unbind(), bias.unsqueeze(1), weight.mT.contiguous()
    steps = zip(states, states[1:], q, p_gates, q_gates, gates, p_n, q_n, r, z, n, strict=False)
    for before, after, q_t, p_gates_t, q_gates_t, gates_t, p_n_t, q_n_t, r_t, z_t, n_t in steps:
        torch.baddbmm(offset, before, transposed, out=q_t)
        torch.add(p_gates_t, q_gates_t, out=gates_t).sigmoid_()
        torch.addcmul(p_n_t, r_t, q_n_t, out=n_t).tanh_()
        torch.lerp(n_t, before, z_t, out=after)

    def backward(dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Each gate's gradient is the state's times a factor that needs no loop.
        opening = 1 - z
        to_n = (n * n).neg_().add_(1).mul_(opening)
        dq = p.new_empty(directions, time, batch, 3, hidden).transpose(0, 1)  # ends as `dp`, without a copy
        dq_r, dq_z, dq_n = dq.unbind(3)
        torch.mul(to_n, r, out=dq_n)
        torch.mul((1 - r).mul_(q_n), dq_n, out=dq_r)
        torch.mul((h[:-1] - n).mul_(z), opening, out=dq_z)
        dh = dy.transpose(0, 1).clone(memory_format=torch.contiguous_format)  # (T, D, B, H)
        flat_dq, spread_dh = dq.flatten(3), dh.unsqueeze(3)
        steps = zip(dh[:-1], dh[1:], spread_dh[1:], dq[1:], flat_dq[1:], z[1:], strict=True)
        for dh_before, dh_t, spread_dh_t, dq_t, flat_dq_t, z_t in reversed(list(steps)):
            dq_t.mul_(spread_dh_t)
            dh_before.addcmul_(dh_t, z_t).baddbmm_(flat_dq_t, weight)
        dq[0].mul_(spread_dh[0])

        rows = flat_dq.transpose(0, 1).flatten(1, 2)  # (D, T * B, 3H)
        dweight, dbias = rows.mT @ h[:-1].transpose(0, 1).flatten(1, 2), rows.sum(1)
        torch.mul(dh, to_n, out=dq_n)  # p differs from q in the last gate alone
        return flat_dq.transpose(0, 1), dweight, dbias

    return h[1:].transpose(0, 1), backward
