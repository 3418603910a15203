"""Keeping cuDNN from rounding float32 to TF32 on a GPU."""

import threading
from typing import Any

import torch


class _TrueFloat32:
    """A context manager that switches TF32 off. By default cuDNN rounds the inputs of convolutions and RNNs to TF32's
    10-bit mantissa.

    The setting is process-wide, so the first thread to enter changes it and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._earlier = ("none", "none")

    def __enter__(self) -> None:
        cudnn: Any = torch.backends.cudnn
        with self._lock:
            if not self._entered:
                self._earlier = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
                _set_precisions("ieee", "ieee")
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                _set_precisions(*self._earlier)


def _set_precisions(conv: str, rnn: str) -> None:
    """Set cuDNN's precisions, and its older switch `allow_tf32` to match. Torch raises if they disagree."""
    cudnn: Any = torch.backends.cudnn
    cudnn.allow_tf32 = "tf32" in (conv, rnn)
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = conv, rnn


_shared = _TrueFloat32()


def true_float32() -> _TrueFloat32:
    """Within the block, cuDNN does not use TF32."""
    return _shared
