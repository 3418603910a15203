"""The default network: a branch for each kind of input, joined before the heads."""

import math
from collections.abc import Mapping
from typing import Any

from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TABLE_INPUTS
from trainer.config.groups import packaged
from trainer.data.dataset import Dataset
from trainer.data.encoding import Encoding
from trainer.defaults.tables import table_layers

Layers = list[Any]
"""As in a run file."""

HALVED_BY_CNN = 32
"""The longest side that the packaged CNN brings down far enough. Each doubling needs another stage."""


def default_layers(dataset: Dataset) -> Layers:
    encoding = dataset.encoding
    inputs, targets = encoding.input_signatures(), encoding.target_signatures()
    others = {
        name: each for name, each in inputs.items() if name not in TABLE_INPUTS and not each.aligned_with
    }
    if not others:
        return table_layers(dataset)
    has_table = any(name in inputs for name in TABLE_INPUTS)
    needs_vector = any(target.timeline is None for target in targets.values())
    branches = {}
    for name, signature in others.items():
        tags = [
            target
            for target, each in targets.items()
            if encoding.aligned.get(each.timeline or "", each.timeline) == name
        ]
        if len(signature.shape or ()) == 3:
            branch = _image_branch(signature)
        elif signature.levels or len(signature.shape or ()) == 2:
            branch = _sequence_branch(
                name, inputs, tags, pooled=needs_vector, with_table=has_table and bool(tags)
            )
        else:
            branch = _body("mlp")
        if needs_vector or tags:
            branches[name] = branch
    if len(branches) == 1 and not (has_table and needs_vector):
        ((name, layers),) = branches.items()
        return [
            _reading(layers[0], name) if len(inputs) > 1 else layers[0],
            *layers[1:],
            *["head"] * needs_vector,
        ]
    blocks = [
        {"type": "block", "name": f"{name.replace('.', '_')}_branch", "from": name, "layers": layers}
        for name, layers in branches.items()
    ]
    joined = {"type": "concat", "from": [block["name"] for block in blocks] + ["features"] * has_table}
    return (
        [*blocks, joined, {"type": "dense", "name": "hidden", "units": 128}, "relu", "head"]
        if needs_vector
        else blocks
    )


def for_new_targets(layers: Layers, old: Encoding, new: Encoding) -> Layers:
    """A checkpoint's layers, with the settings of its heads dropped where they no longer apply."""
    was, now = old.target_signatures(), new.target_signatures()

    def adapted(layer: dict[str, Any]) -> Layers:
        if "layers" in layer:
            return [layer | {"layers": for_new_targets(layer["layers"], old, new)}]
        if layer["type"] not in ("head", "output") or was == now:
            return [layer]
        target = layer["target"]
        if target in now:
            return [layer if was[target] == now[target] else layer | {"loss": {}}]
        return [layer | {"target": None, "loss": {}}] if target is None or now.keys() - was.keys() else []

    return [each for layer in layers for each in adapted(layer)]


def _body(network: str) -> Layers:
    """A packaged network without its head."""
    layers: Layers = packaged("network", network)["layers"]
    return layers[:-1]


def _reading(layer: dict[str, Any], source: str) -> dict[str, Any]:
    return layer | {"from": layer.get("from", source)}


def _image_branch(signature: Input) -> Layers:
    side = max(size or 1 for size in (signature.shape or ())[1:])
    repeat = 1 + max(math.ceil(math.log2(side / HALVED_BY_CNN)), 0)
    return [
        {"repeat": repeat} | layer
        if repeat > 1 and isinstance(layer, dict) and layer.get("name") == "deeper"
        else layer
        for layer in _body("cnn")
    ]


def _sequence_branch(
    name: str, inputs: Mapping[str, Input], tags: list[str], pooled: bool, with_table: bool
) -> Layers:
    """Inputs with the same steps are joined step by step. Tags see the sample's table columns at every step."""
    *layers, pool = _body("rnn_text" if inputs[name].levels else "rnn_series")
    front: Layers = []
    extra = []
    for index, (other, signature) in enumerate(inputs.items()):
        if signature.aligned_with == name and signature.levels:
            front.append({"type": "embedding", "name": f"embedding_{index + 2}", "from": other, "size": 16})
        extra += [front[-1]["name"] if signature.levels else other] if signature.aligned_with == name else []
    if with_table:
        front.append({"type": "reshape", "name": "context", "from": "features", "shape": [1, -1]})
        extra.append("context")
    if extra:
        own = [layers.pop(0) | {"name": "embedding", "from": name}] if inputs[name].levels else []
        layers = [*own, *front, {"type": "concat", "from": ["embedding" if own else name, *extra]}, *layers]
    return [
        *layers,
        *(
            {"type": "head", "name": f"tags_{i + 1}" if i else "tags", "target": tag}
            for i, tag in enumerate(tags)
        ),
        *[pool] * pooled,
    ]
