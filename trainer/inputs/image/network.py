"""The default layers for an image: the packaged CNN, with more stages for a larger image."""

import math
from typing import Any

from trainer.inputs.base import Layers, load_packaged_body

HALVED_BY_CNN = 32
"""The longest side of an image for which the packaged CNN has enough stages. Each doubling needs one more."""


def build_image_layers(height: int, width: int) -> Layers:
    repeat = 1 + max(math.ceil(math.log2(max(height, width) / HALVED_BY_CNN)), 0)
    runs_out = min(height, width) <= 2 ** (1 + repeat)  # the short side is one pixel before the last pooling

    def adapt(layer: Any) -> Any:
        if isinstance(layer, str):
            return layer
        if layer["type"] == "block":
            return layer | {"repeat": repeat, "layers": list(map(adapt, layer["layers"]))}
        return {"type": "pool2d", "padding": "same"} if layer["type"] == "pool2d" and runs_out else layer

    return list(map(adapt, load_packaged_body("cnn")))
