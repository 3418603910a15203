"""Batch norm and the max pooling after it, in one kernel that never writes the full normalised image.

Normalising is monotone in each channel, so the maximum can be taken first: of `x` where the scale is positive,
and of `-x` where it is negative. Only the statistics and the input's gradient touch every pixel.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.kinds.batch_norm.interface import Running
from layers.kinds.pooling.spec import Pool2d
from layers.runtime.engines import Backward, with_backward


def normalized_and_pooled(x: Tensor, scale: Tensor, bias: Tensor, running: Running, pool: Pool2d) -> Tensor:
    """Apply batch norm and then max pooling to `x` in one step.

    It normalises by the batch's own statistics, as in training without a blend. The pooling must have no padding.
    """

    def forward(x: Tensor, scale: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
        mean, variance = torch.batch_norm_update_stats(x, running.mean, running.variance, running.average)
        sign = torch.where(scale < 0, -1.0, 1.0).to(x)[:, None, None] if scale.min() < 0 else None
        pooled, winners = F.max_pool2d_with_indices(
            x if sign is None else x * sign, pool.window, pool.steps, ceil_mode=pool.rounding == "ceil"
        )
        pooled = pooled if sign is None else pooled.mul_(sign)
        y = torch.batch_norm(pooled, scale, bias, mean, variance, False, 0.0, running.epsilon, False)

        def backward(dy: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            direct, dscale, dbias = torch.ops.aten.native_batch_norm_backward(
                dy, pooled, scale, mean, variance, None, None, False, running.epsilon, [True] * 3
            )
            # What flows through the statistics is `slope * x + offset` at every pixel of a channel.
            inv_std = (variance + running.epsilon).rsqrt()
            factor = -scale * inv_std / (x.numel() // len(scale))
            slope = factor * inv_std * dscale
            offset = factor * dbias - slope * mean
            batch, channels, height, width = x.shape
            dx = torch.addcmul(
                offset.repeat(width), _pixels(x).reshape(-1, width * channels), slope.repeat(width)
            )
            dx = dx.view(batch, -1, channels).scatter_add_(1, _pixels(winners), _pixels(direct))
            return dx.view(batch, height, width, channels).permute(0, 3, 1, 2), dscale, dbias

        return y, backward

    return with_backward(forward, x, scale, bias)


def _pixels(images: Tensor) -> Tensor:
    """Reshape images to `(batch, pixels, channels)`. For channels-last images this makes no copy."""
    return images.permute(0, 2, 3, 1).flatten(1, 2)
