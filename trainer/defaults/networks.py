"""The default network: a branch for each kind of input, joined before the heads."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from layers.declarations import layer_names, spelt_out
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
TAGS_WEIGHT = 4.0
"""Beside a target for each sample. A loss on tags is a mean over steps, so at 1 each tag would count for little."""


def default_layers(dataset: Dataset) -> Layers:
    inputs = dataset.encoding.input_signatures()
    if inputs.keys() <= set(TABLE_INPUTS):
        return table_layers(dataset)
    pooled = any(target.timeline is None for target in dataset.encoding.targets)
    branches = _branches(dataset.encoding, pooled)
    table = ["features"] * (pooled and _has_table(inputs))
    if len(branches) + len(table) == 1:
        ((name, (first, *rest)),) = branches.items()
        source = {"from": name} if len(inputs) > 1 and "from" not in first else {}
        return _clear_of(inputs, [first | source, *rest, *["head"] * pooled])
    blocks = [
        {
            "type": "block",
            "name": _free(f"{name.replace('.', '_')}_branch", inputs),
            "from": name,
            "layers": _clear_of(inputs, layers),
        }
        for name, layers in branches.items()
    ]
    joined = {"type": "concat", "from": [block["name"] for block in blocks] + table}
    top = [joined, {"type": "dense", "name": "hidden", "units": 128}, "relu", "head"]
    return _clear_of(inputs, blocks + top * pooled)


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


def _has_table(inputs: Collection[str]) -> bool:
    return any(name in inputs for name in TABLE_INPUTS)


def _free(name: str, inputs: Collection[str]) -> str:
    """A layer with an input's name would hide that input."""
    return _free(f"{name}_layer", inputs) if name in inputs else name


def _clear_of(inputs: Collection[str], layers: Layers) -> Layers:
    written: Layers = list(map(spelt_out, layers))
    return [
        layer | {"name": _free(name, inputs)} if name in inputs else layer
        for layer, name in zip(written, layer_names(layers), strict=True)
    ]


def _branches(encoding: Encoding, pooled: bool) -> dict[str, Layers]:
    """For each input that leads to a target. If `pooled`, every branch ends in a vector."""
    inputs, branches = encoding.input_signatures(), {}
    timelines = {each.name: each.timeline for each in encoding.targets if each.timeline}
    for name, signature in inputs.items():
        tags = [target for target, steps in timelines.items() if encoding.aligned.get(steps, steps) == name]
        if name in TABLE_INPUTS or signature.aligned_with or not (pooled or tags):
            continue
        shape = signature.shape or []
        if len(shape) == 3:
            branches[name] = _image_branch([size or 1 for size in shape[1:]])
        elif len(shape) == 2 or signature.levels:
            branches[name] = _sequence_branch(name, inputs, tags, pooled)
        else:
            branches[name] = _body("mlp")
    return branches


def _image_branch(sides: list[int]) -> Layers:
    repeat = 1 + max(math.ceil(math.log2(max(sides) / HALVED_BY_CNN)), 0)
    runs_out = min(sides) <= 2 ** (1 + repeat)  # the short side is one pixel before the last pooling

    def adapted(layer: Any) -> Any:
        if isinstance(layer, str):
            return layer
        if layer["type"] == "block":
            return layer | {"repeat": repeat, "layers": list(map(adapted, layer["layers"]))}
        return {"type": "pool2d", "padding": "same"} if layer["type"] == "pool2d" and runs_out else layer

    return list(map(adapted, _body("cnn")))


def _sequence_branch(name: str, inputs: Mapping[str, Input], tags: list[str], pooled: bool) -> Layers:
    """Inputs with the same steps are joined step by step. Tags see the sample's table columns at every step."""
    *layers, pool = _body("rnn_text" if inputs[name].levels else "rnn_series")
    steps = [name, *(other for other, signature in inputs.items() if signature.aligned_with == name)]
    with_table = bool(tags) and _has_table(inputs)
    if len(steps) > 1 or with_table:
        readers = {
            other: {"type": "embedding", "name": _free(f"embedding_{index}", inputs), "size": 16}
            for index, other in enumerate(steps, 1)
            if inputs[other].levels
        }
        if name in readers:
            readers[name] = layers.pop(0) | {"name": _free("embedding", inputs)}
        if with_table:
            steps.append("features")
            readers["features"] = {"type": "reshape", "name": _free("context", inputs), "shape": [1, -1]}
        joined = {"type": "concat", "from": [readers[s]["name"] if s in readers else s for s in steps]}
        layers = [*(reader | {"from": source} for source, reader in readers.items()), joined, *layers]
    heads = [
        {"type": "head", "name": f"tags_{index + 1}" if index else "tags", "target": tag}
        | ({"weight": TAGS_WEIGHT} if pooled else {})
        for index, tag in enumerate(tags)
    ]
    return [*layers, *heads, *[pool] * pooled]
