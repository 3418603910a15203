import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from layers.kinds.dropout.spec import Dropout
from layers.runtime.engines import Call, engine

LEVELS = 1 << 16


@engine(Dropout, "reference", "torch")
def dropout(call: Call[Dropout], x: Tensor) -> Tensor:
    return dropped(x, call.layer.rate, call.home) if call.training else x


def dropped(x: Tensor, rate: float, home: torch.device) -> Tensor:
    """Apply dropout: zero a share `rate` of the values of `x`, and scale up the rest to keep the expected value.

    Every engine draws the mask alike, on the network's `home` device. It depends on torch's random state
    there and on the shape, but not on the precision, the layout or the device of `x`.
    """
    if rate == 0:
        return x
    least, gain = threshold_and_gain(rate)
    kept = _draws(x.numel(), home).ge_(least).view(x.shape)
    return x * kept.to(x).mul_(gain)


def threshold_and_gain(rate: float) -> tuple[int, float]:
    """Return dropout's threshold and the scale of kept values. A value is kept if its int16 draw reaches that."""
    dropping = min(round(rate * LEVELS), LEVELS - 1)
    return dropping - LEVELS // 2, LEVELS / (LEVELS - dropping)


def host_draws(count: int) -> NDArray[np.int16]:
    """Draw `count` random int16 values on the CPU with NumPy.

    Torch's generator supplies only the seed, since drawing with it would take longer than the adjacent layers do.
    """
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-count // 4))
    return bits.view(np.int16)[:count]


def _draws(count: int, device: torch.device) -> Tensor:
    """Draw `count` uniform random int16 values on `device`, and return them as float32."""
    if device.type != "cpu":
        return torch.randint(-LEVELS // 2, LEVELS // 2, (count,), dtype=torch.float32, device=device)
    return torch.from_numpy(host_draws(count)).float()
