from typing import Any

import numpy as np

from layers.graph import Node
from layers.kinds.robust_scale.spec import FARTHEST, RobustScale
from layers.native.compiler import ONE, ZERO, Array, clamp, f32, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


def _declines_images(node: Node) -> str | None:
    return "takes no images" if len(node.shape) > 2 else None


@native(RobustScale, declines=_declines_images, has_backward=False)
def robust_scale(
    recorder: Recorder[RobustScale], x: Slot, center: Slot, inv_spread: Slot, low: Slot, high: Slot
) -> Slot:
    """Record robust scaling. The statistics are repeated for each step, so that a whole sample is one long loop.

    A loop over one step would be short, since a window has few features.
    """
    y, steps = recorder.output()[0], x.value[0].size // len(center.value)
    statistics = (np.tile(each.value, steps) for each in (center, inv_spread, low, high))
    recorder.forward(
        scale, x.value.reshape(len(y), -1), *statistics, f32(recorder.layer.margin), y.reshape(len(y), -1)
    )
    return Slot(y)


@kernel
def scale(x: Array, center: Array, inv_spread: Array, low: Array, high: Array, margin: Any, y: Array) -> None:
    for i in range(len(x)):
        for j in range(len(center)):
            z = (x[i, j] - center[j]) * inv_spread[j]
            z = ZERO if np.isnan(z) else clamp(z, f32(-FARTHEST), f32(FARTHEST))
            inside = clamp(z, low[j], high[j])
            y[i, j] = inside + (z - inside) / (ONE + abs(z - inside) / margin)
