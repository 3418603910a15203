"""Keeping float32 whole on a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def true_float32() -> Iterator[None]:
    """By default cuDNN rounds the inputs of convolutions and RNNs to TF32, which has 10 bits in place of 23."""
    earlier, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = earlier
