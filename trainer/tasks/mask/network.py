"""The default network for masks: the packaged U-Net, fed with all the inputs."""

from collections.abc import Sequence

from layers.kinds.embedding.spec import TABLE_INPUTS
from trainer.inputs.base import InputEncoder, Layers, packaged_body

FULL_SIZE_PIXELS = 64 * 64
"""Up to this many, the U-Net starts at the image's own size, and not at half of it."""
CONTEXT_CHANNELS = 4


def mask_layers(
    image: str, inputs: Sequence[InputEncoder], masks: Sequence[str], *, has_other_targets: bool
) -> Layers:
    """Further images of the same size become channels. Any other input becomes a few that are constant."""
    shapes = {each.name: each.signature().output_shape() for each in inputs}
    size = shapes[image][1:]
    images = [name for name, shape in shapes.items() if shape[1:] == size]
    others = [each for each in inputs if each.name not in (*images, *TABLE_INPUTS)]
    layers: Layers = [
        {"type": "block", "name": f"branch_{index}", "from": each.name, "layers": each.default_layers()}
        for index, each in enumerate(others, 1)
    ]
    vectors = [layer["name"] for layer in layers]
    if shapes.keys() & set(TABLE_INPUTS):
        vectors.append("features")
    if vectors:
        planes = [
            {"type": "dense", "units": CONTEXT_CHANNELS},
            {"type": "reshape", "shape": [CONTEXT_CHANNELS, 1, 1]},
            {"type": "resize", "size": list(size)},
        ]
        source = _joined(layers, "vectors", vectors)
        layers.append({"type": "block", "name": "context", "from": source, "layers": planes})
        images.append("context")
    source = _joined(layers, "channels", images)
    stem, *body = packaged_body("unet")
    if (size[0] or 0) * (size[1] or 0) <= FULL_SIZE_PIXELS:
        stem["layers"][0]["stride"] = 1
    layers += [stem | {"from": source}, *body]
    if not has_other_targets:
        return [*layers, "head"]
    heads = [{"type": "head", "name": f"mask_head_{i}", "target": name} for i, name in enumerate(masks, 1)]
    return [*layers, *heads, {"type": "global_pool", "from": "bottom"}, "head"]


def _joined(layers: Layers, name: str, sources: list[str]) -> str:
    """The name of all the sources together. If there are several, a layer is added that joins them."""
    if len(sources) == 1:
        return sources[0]
    layers.append({"type": "concat", "name": name, "from": sources})
    return name
