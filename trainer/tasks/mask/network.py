"""The default network for masks: the packaged U-Net, or a small decoder on pretrained feature maps."""

from collections.abc import Sequence

from trainer.inputs.abilities import HasDefaultModel
from trainer.inputs.base import InputEncoder, Layers, load_packaged_body

FULL_SIZE_PIXELS = 64 * 64
"""For an image of up to this many pixels, the U-Net starts at the image's own size, and not at half of it."""
CONTEXT_CHANNELS = 4


def build_mask_layers(
    image: str,
    inputs: Sequence[InputEncoder],
    masks: Sequence[str],
    *,
    has_other_targets: bool,
    is_pretrained: bool,
) -> Layers:
    """Build the default layers for masks over the input `image`.

    Further images of its size become more channels. All other inputs become a few channels that are the same at every
    pixel.
    """
    shapes = {each.name: each.signature().output_shape() for each in inputs}
    _, height, width = shapes[image]
    images = [each for each in inputs if shapes[each.name][1:] == (height, width)]
    layers: Layers = []
    if is_pretrained:
        for index, each in enumerate(images, 1):
            if isinstance(each, HasDefaultModel) and (backbone := each.pretrained_layers()):
                name = f"pretrained_{index}" if layers else "pretrained"
                layers.append(backbone[0] | {"name": name, "from": each.name, "output": "map"})
    if layers:
        maps = [layer["name"] for layer in layers]
        first, *rest = _build_decoder()
    else:
        maps = [each.name for each in images]
        first, *rest = load_packaged_body("unet")
        if (height or 0) * (width or 0) <= FULL_SIZE_PIXELS:
            first["layers"][0]["stride"] = 1
    if others := [each for each in inputs if each not in images]:
        layers += _build_context(others, like=maps[0])
        maps.append("context")
    layers += [{"type": "concat", "name": "channels", "from": maps}] if len(maps) > 1 else []
    layers += [first | {"from": "channels" if len(maps) > 1 else maps[0]}, *rest]
    if not has_other_targets:
        return [*layers, "head"]
    heads = [{"type": "head", "name": f"mask_head_{i}", "target": name} for i, name in enumerate(masks, 1)]
    return [*layers, *heads, {"type": "global_pool", "from": "bottom"}, "head"]


def _build_decoder() -> Layers:
    """Build the layers that enlarge a pretrained feature map, each pixel of which stands for a whole patch."""
    narrowing = [{"type": "conv2d", "filters": 64, "kernel": 1, "bias": False}, "batch_norm", "relu"]
    enlarging = [{"type": "conv_transpose2d", "filters": 32, "bias": False}, "batch_norm", "relu"]
    return [
        {"type": "block", "name": "bottom", "layers": [{"type": "dropout", "rate": 0.2}, *narrowing]},
        {"type": "block", "name": "enlarged", "layers": enlarging},
        {"type": "conv2d", "name": "smoothed", "filters": 16},
        "relu",
    ]


def _build_context(inputs: Sequence[InputEncoder], like: str) -> Layers:
    """Build layers that turn other inputs into `context`: a map of the size of `like`, equal at every pixel."""
    others = [each for each in inputs if not each.is_table_part]
    branches: Layers = [
        {"type": "block", "name": f"branch_{index}", "from": each.name, "layers": each.default_layers()}
        for index, each in enumerate(others, 1)
    ]
    table = ["features"] if len(others) < len(inputs) else []
    return [
        *branches,
        {"type": "concat", "name": "vectors", "from": [each["name"] for each in branches] + table},
        {"type": "dense", "units": CONTEXT_CHANNELS},
        {"type": "reshape", "shape": [CONTEXT_CHANNELS, 1, 1]},
        {"type": "resize", "name": "context", "like": like},
    ]
