"""Keeping the padding after a sound out of a model's convolutions and group norms.

An attention mask reaches neither, so a short clip would differ from the same clip alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_lengths: ContextVar[dict[int, Tensor]] = ContextVar("real_frames")
"""During one call of a sound model: the number of real frames in each clip, by the padded length of the time axis."""


def add_padding_hooks(model: nn.Module) -> None:
    """Hook a sound model's convolutions and group norms, so that they ignore padding within `ignore_padding`."""
    for module in model.modules():
        if isinstance(module, nn.Conv1d):
            module.register_forward_pre_hook(_clear_padding)
            module.register_forward_hook(_count_frames)
        elif isinstance(module, nn.GroupNorm):
            module.register_forward_hook(_normalize_real_frames)


@contextmanager
def ignore_padding(width: int, lengths: Tensor) -> Iterator[None]:
    """Tell the padding hooks that, within the block, clips have these lengths and are padded to `width` samples."""
    token = _lengths.set({width: lengths})
    try:
        yield
    finally:
        _lengths.reset(token)


def flag_real_frames(width: int) -> Tensor | None:
    """Flag the frames that are not padding, as `(batch, width)`. `None` if the time axis has not had that length."""
    lengths = _lengths.get({}).get(width)
    return None if lengths is None else torch.arange(width, device=lengths.device) < lengths[:, None]


def standardize_real(x: Tensor, is_real: Tensor, epsilon: float) -> Tensor:
    """Bring the values that are not padding to mean 0 and variance 1 over the last two axes, and the padding to 0."""
    count = is_real.sum(-1, keepdim=True) * x.shape[-2]
    centred = torch.where(is_real, x - torch.where(is_real, x, 0).sum((-2, -1), keepdim=True) / count, 0)
    return centred / (centred.square().sum((-2, -1), keepdim=True) / count + epsilon).sqrt()


def _clear_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
    (x,) = inputs  # (batch, channels, frames)
    is_real = flag_real_frames(x.shape[2])
    return None if is_real is None else torch.where(is_real[:, None], x, 0)


def _count_frames(convolution: nn.Conv1d, inputs: tuple[Tensor], y: Tensor) -> None:
    known = _lengths.get({})
    if (lengths := known.get(inputs[0].shape[2])) is not None and y.shape[2] not in known:
        reach = convolution.dilation[0] * (convolution.kernel_size[0] - 1) + 1
        known[y.shape[2]] = (lengths + 2 * int(convolution.padding[0]) - reach) // convolution.stride[0] + 1


def _normalize_real_frames(norm: nn.GroupNorm, inputs: tuple[Tensor], _: Tensor) -> Tensor | None:
    (x,) = inputs
    if (is_real := flag_real_frames(x.shape[2])) is None:
        return None
    groups = standardize_real(x.unflatten(1, (norm.num_groups, -1)), is_real[:, None, None], norm.eps)
    return groups.flatten(1, 2) * norm.weight[:, None] + norm.bias[:, None]
