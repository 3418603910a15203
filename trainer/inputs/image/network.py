"""The default layers for an image: the packaged CNN, as deep as the image is large."""

import math
from typing import Any

from trainer.inputs.base import Layers, packaged_body

HALVED_BY_CNN = 32
"""The longest side that the packaged CNN brings down far enough. Each doubling needs another stage."""


def image_layers(height: int, width: int) -> Layers:
    repeat = 1 + max(math.ceil(math.log2(max(height, width) / HALVED_BY_CNN)), 0)
    runs_out = min(height, width) <= 2 ** (1 + repeat)  # the short side is one pixel before the last pooling

    def adapted(layer: Any) -> Any:
        if isinstance(layer, str):
            return layer
        if layer["type"] == "block":
            return layer | {"repeat": repeat, "layers": list(map(adapted, layer["layers"]))}
        return {"type": "pool2d", "padding": "same"} if layer["type"] == "pool2d" and runs_out else layer

    return list(map(adapted, packaged_body("cnn")))
