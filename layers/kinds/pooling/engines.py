import math

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.pooling.spec import FinalState, GlobalPool, Pool2d
from layers.runtime.engines import Call, engine, takes_packed
from layers.shapes import image_shape


def _root(squares: Tensor) -> Tensor:
    """A square root whose gradient at 0 is 0."""
    is_zero = squares == 0
    return squares.masked_fill(is_zero, 1).sqrt().masked_fill(is_zero, 0)


@engine(Pool2d, "reference")
def pool2d_reference(call: Call[Pool2d], x: Tensor) -> Tensor:
    layer = call.layer

    def windows(axis: int) -> list[tuple[slice, int]]:
        """For each window along an axis, the slice of the input that it covers and the divisor of its average."""
        size, (before, after), found = x.shape[2 + axis], layer.sides[axis], []
        for index in range(image_shape(call.node.shape)[1 + axis]):
            start = index * layer.steps[axis] - before
            end = min(start + layer.window[axis], size + after)
            real = slice(max(start, 0), min(end, size))
            found.append((real, end - start if layer.count_padding else real.stop - real.start))
        return found

    def reduced(cells: Tensor, count: int) -> Tensor:
        if layer.kind == "max":
            return cells.max(2).values
        return cells.sum(2) / count if layer.kind == "average" else _root((cells**2).sum(2) / count)

    rows = [
        torch.stack(
            [reduced(x[..., down, across].flatten(2), height * width) for across, width in windows(1)], 2
        )
        for down, height in windows(0)
    ]
    return torch.stack(rows, 2)


@engine(Pool2d, "torch")
def pool2d_torch(call: Call[Pool2d], x: Tensor) -> Tensor:
    layer = call.layer
    pool = _pool_natively if _torch_can_pad(layer) else _pool_padded
    return _root(pool(call, x.square())) if layer.kind == "l2" else pool(call, x)


def _torch_can_pad(layer: Pool2d) -> bool:
    """Whether torch's pooling can apply this layer's padding itself.

    The padding must be symmetric and at most half a window. For an average it must be zero: on CUDA, torch's padded
    average has a wrong gradient for channels-last images.
    """
    return all(
        a == b <= (size // 2 if layer.kind == "max" else 0)
        for (a, b), size in zip(layer.sides, layer.window, strict=True)
    )


def _pool_natively(call: Call[Pool2d], x: Tensor) -> Tensor:
    layer = call.layer
    padding, ceil = [before for before, _ in layer.sides], layer.rounding == "ceil"
    if layer.kind == "max":
        y: Tensor = F.max_pool2d(x, layer.window, layer.steps, padding, ceil_mode=ceil)
        return y
    return F.avg_pool2d(x, layer.window, layer.steps, padding, ceil, layer.count_padding)


def _pool_padded(call: Call[Pool2d], x: Tensor) -> Tensor:
    """Pool after padding `x` explicitly, for padding that torch's pooling cannot apply.

    One extra stride of padding makes room for a last window that overhangs the edge. Surplus outputs are cropped.
    """
    layer, (_, height, width) = call.layer, image_shape(call.node.shape)

    def padded(cells: Tensor, padding: float, overhang: float) -> Tensor:
        cells = F.pad(cells, (*layer.sides[1], *layer.sides[0]), value=padding)
        return F.pad(cells, (0, layer.steps[1], 0, layer.steps[0]), value=overhang)

    def sums(cells: Tensor) -> Tensor:
        return F.avg_pool2d(cells, layer.window, layer.steps, divisor_override=1)[..., :height, :width]

    if layer.kind == "max":
        y: Tensor = F.max_pool2d(padded(x, -math.inf, -math.inf), layer.window, layer.steps)
        return y[..., :height, :width]
    return sums(padded(x, 0, 0)) / sums(padded(torch.ones_like(x[:1, :1]), layer.count_padding, 0))


def _lengths(call: Call[GlobalPool], x: Tensor) -> Tensor:
    """The number of real steps in each sequence of `x`, as `(batch, 1)`."""
    mask = x.new_ones(x.shape[:2], dtype=torch.bool) if call.steps is None else call.steps.mask
    return mask.sum(1, keepdim=True)


@engine(GlobalPool, "reference")
def global_pool_reference(call: Call[GlobalPool], x: Tensor) -> Tensor:
    layer = call.layer
    x = x.flatten(2).mT if x.ndim == 4 else x

    def reduced(real: Tensor) -> Tensor:
        if not len(real):
            return real.sum(0)
        if isinstance(layer, FinalState):
            return torch.where(torch.tensor(layer.backward), real[0], real[-1])
        return real.amax(0) if layer.kind == "max" else real.mean(0)

    return torch.stack(
        [reduced(sample[:length]) for sample, length in zip(x, _lengths(call, x), strict=True)]
    )


@engine(GlobalPool, "torch")
def global_pool_torch(call: Call[GlobalPool], x: Tensor) -> Tensor:
    if x.ndim == 4:
        return x.amax((2, 3)) if call.layer.kind == "max" else x.mean((2, 3))
    lengths = _lengths(call, x)
    if call.layer.kind == "max":
        return call.fill_gaps(x, -math.inf).amax(1).masked_fill(lengths == 0, 0)
    return call.fill_gaps(x).sum(1) / lengths.clamp(min=1)


@engine(GlobalPool, "tuned")
def global_pool_tuned(call: Call[GlobalPool], x: Tensor) -> Tensor:
    if call.node.channels_last and call.layer.kind == "average":
        return x.permute(0, 2, 3, 1).mean((1, 2))  # so that its gradient is stored channels last too
    return global_pool_torch(call, x)


def _runs_forward(call: Call[FinalState]) -> Tensor:
    return ~torch.tensor(call.layer.backward, device=call.device)


@engine(FinalState, "torch")
def final_state_torch(call: Call[FinalState], x: Tensor) -> Tensor:
    lengths = _lengths(call, x)
    final_steps = (lengths - 1).clamp(min=0) * call.once(_runs_forward)  # (batch, features)
    return x.gather(1, final_steps.unsqueeze(1)).squeeze(1).masked_fill(lengths == 0, 0)


@engine(FinalState, "tuned")
@takes_packed
def final_state_tuned(call: Call[FinalState], x: Tensor) -> Tensor:
    """Gather each sequence's final state straight from the packed steps, which avoids padding the batch."""
    if call.steps is None or not call.steps.lengths.all():
        return final_state_torch(call, x if call.steps is None else call.steps.pad(x))
    lengths = call.steps.lengths[:, None]
    firsts, lengths = (each.to(call.device) for each in (lengths.cumsum(0) - lengths, lengths))
    return x.squeeze(1).gather(0, firsts + (lengths - 1) * call.once(_runs_forward))
