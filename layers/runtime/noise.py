"""Dropout masks, drawn alike by every engine."""

import torch
from torch import Tensor


def dropped(x: Tensor, rate: float) -> Tensor:
    """`x` with a share `rate` of its values zeroed, and its expectation kept.

    The mask depends on the random state and the shape alone, not on the precision or layout of `x`.
    """
    if rate == 0:
        return x
    kept = torch.rand(x.shape, dtype=torch.float32, device=x.device).ge_(rate)
    return x * kept.to(x.dtype).mul_(1 / (1 - rate))
