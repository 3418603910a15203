import numpy as np
import torch
from torch import Tensor

from layers.kinds.dropout.spec import Dropout
from layers.runtime.engines import Call, engine

LEVELS = 1 << 16


@engine(Dropout, "reference", "torch")
def dropout(call: Call[Dropout], x: Tensor) -> Tensor:
    return dropped(x, call.layer.rate, call.home) if call.training else x


def dropped(x: Tensor, rate: float, home: torch.device) -> Tensor:
    """`x` with a share `rate` of its values zeroed, and its expectation kept.

    Every engine draws the mask alike, on the network's `home` device. It depends on torch's random state
    there and on the shape, but not on the precision, the layout or the device of `x`.
    """
    if rate == 0:
        return x
    dropping = min(round(rate * LEVELS), LEVELS - 1)
    kept = _draws(x.numel(), home).ge_(dropping - LEVELS // 2).view(x.shape)
    return x * kept.to(x).mul_(LEVELS / (LEVELS - dropping))


def _draws(count: int, device: torch.device) -> Tensor:
    """Uniform 16-bit integers, as floats. Torch's CPU generator would take longer than the layers around it."""
    if device.type != "cpu":
        return torch.randint(-LEVELS // 2, LEVELS // 2, (count,), dtype=torch.float32, device=device)
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-count // 4))
    return torch.from_numpy(bits.view(np.int16)[:count]).float()
