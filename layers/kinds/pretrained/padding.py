"""Keeping the padding after a sound out of a model's convolutions and group norms.

An attention mask reaches neither, so a short clip would differ from the same clip alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_lengths: ContextVar[dict[int, Tensor]] = ContextVar("real_frames")
"""For each padded length that the time axis has had in this call, how many frames of each clip are real."""


def add_padding_hooks(model: nn.Module) -> None:
    """The hooks act only within `padded`."""
    for module in model.modules():
        if isinstance(module, nn.Conv1d):
            module.register_forward_pre_hook(_clear_padding)
            module.register_forward_hook(_count_frames)
        elif isinstance(module, nn.GroupNorm):
            module.register_forward_hook(_normalize_real_frames)


@contextmanager
def padded(width: int, lengths: Tensor) -> Iterator[None]:
    """Within the block, models get clips of these lengths that are padded to `width` samples."""
    token = _lengths.set({width: lengths})
    try:
        yield
    finally:
        _lengths.reset(token)


def real_frames(width: int) -> Tensor | None:
    """`(batch, width)`: true at the real frames, if the time axis has had that length."""
    lengths = _lengths.get({}).get(width)
    return None if lengths is None else torch.arange(width, device=lengths.device) < lengths[:, None]


def standardize_real(x: Tensor, is_real: Tensor, epsilon: float) -> Tensor:
    """Bring the real values to mean 0 and variance 1 over the last two axes, and the others to 0."""
    count = is_real.sum(-1, keepdim=True) * x.shape[-2]
    centred = torch.where(is_real, x - torch.where(is_real, x, 0).sum((-2, -1), keepdim=True) / count, 0)
    return centred / (centred.square().sum((-2, -1), keepdim=True) / count + epsilon).sqrt()


def _clear_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    (x,) = inputs  # (batch, channels, frames)
    is_real = real_frames(x.shape[2])
    return None if is_real is None else torch.where(is_real[:, None], x, 0)


def _count_frames(convolution: nn.Conv1d, inputs: tuple[Tensor], y: Tensor) -> None:
    known = _lengths.get({})
    if (lengths := known.get(inputs[0].shape[2])) is not None and y.shape[2] not in known:
        reach = convolution.dilation[0] * (convolution.kernel_size[0] - 1) + 1
        known[y.shape[2]] = (lengths + 2 * int(convolution.padding[0]) - reach) // convolution.stride[0] + 1


def _normalize_real_frames(norm: nn.GroupNorm, inputs: tuple[Tensor], _: Tensor) -> Tensor | None:
    (x,) = inputs
    if (is_real := real_frames(x.shape[2])) is None:
        return None
    groups = standardize_real(x.unflatten(1, (norm.num_groups, -1)), is_real[:, None, None], norm.eps)
    return groups.flatten(1, 2) * norm.weight[:, None] + norm.bias[:, None]
