"""The default network: a branch for each kind of input, joined before the heads."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from layers.declarations import layer_names, spelt_out
from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TABLE_INPUTS
from trainer.config.data import DataConfig
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, loader_for
from trainer.inputs.base import Layers
from trainer.job.defaults.table_recipe import TableRecipe
from trainer.tasks.base import TrainingDefaults

TAGS_WEIGHT = 4.0
"""Beside a target for each sample. A loss on tags is a mean over steps, so at 1 each tag would count for little."""

UNSET: dict[str, Any] = {"loss": {}, "transform": None, "threshold": None, "positive": None}
"""The options of a head that belong to its target."""

PRETRAINED_SIDE = 140
"""Of images for `network=pretrained`. It takes 0.4 times the work of the usual 224."""


def default_network(dataset: Dataset, config: RunConfig) -> tuple[Layers, TrainingDefaults]:
    """The layers, and the settings that suit them."""
    encoding, data, is_pretrained = dataset.encoding, config.data, config.network.pretrained
    is_causal = data.sequence is not None and not data.sequence.look_ahead
    if is_pretrained and (is_causal or not any(each.pretrained_layers() for each in encoding.inputs)):
        fix = "use `network=auto`, or make a column text under `data.types`"
        raise InputError("`network=pretrained` needs a text or an image", fix=fix)
    inputs = encoding.input_signatures()
    for target in encoding.targets:
        own = target.default_network(encoding.inputs, encoding.targets, is_pretrained=is_pretrained)
        if own is not None:
            return _clear_of(inputs, own), target.training_defaults()
    if inputs.keys() <= set(TABLE_INPUTS):
        recipe = TableRecipe.of(dataset)
        return recipe.layers(), recipe.training_defaults(config.train)
    published = _pretrained_branches(encoding, data) if is_pretrained else {}
    return _joined_branches(encoding, is_causal, published), TrainingDefaults()


def _pretrained_branches(encoding: Encoding, data: DataConfig) -> dict[str, Layers]:
    read_rows = cache(lambda: loader_for(data).own_rows(encoding)[0])
    return {each.name: layers for each in encoding.inputs if (layers := each.pretrained_layers(read_rows))}


def _joined_branches(encoding: Encoding, is_causal: bool, published: Mapping[str, Layers]) -> Layers:
    inputs = encoding.input_signatures()
    pooled = any(target.timeline is None for target in encoding.targets)
    branches = _branches(encoding, pooled, is_causal, published)
    table = ["features"] if pooled and _has_table(inputs) else []
    if len(branches) + len(table) == 1:
        ((name, (first, *rest)),) = branches.items()
        source = {"from": name} if len(inputs) > 1 and "from" not in first else {}
        body = [first | source, *rest]
        return _clear_of(inputs, [*body, "head"] if pooled else body)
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
    return _clear_of(inputs, [*blocks, *top] if pooled else blocks)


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
            return [layer if was[target] == now[target] else layer | UNSET]
        return [layer | UNSET | {"target": None}] if target is None or now.keys() - was.keys() else []

    return [each for layer in layers for each in adapted(layer)]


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


def _branches(
    encoding: Encoding, pooled: bool, is_causal: bool, published: Mapping[str, Layers]
) -> dict[str, Layers]:
    """For each input that leads to a target. If `pooled`, every branch ends in a vector."""
    inputs, branches = encoding.input_signatures(), {}
    timelines = {each.name: each.timeline for each in encoding.targets if each.timeline}
    for encoder in encoding.inputs:
        name, signature = encoder.name, inputs[encoder.name]
        tags = [target for target, steps in timelines.items() if encoding.aligned.get(steps, steps) == name]
        if name in TABLE_INPUTS or signature.aligned_with or not (pooled or tags):
            continue
        layers = list(map(spelt_out, published.get(name) or encoder.default_layers()))
        if tags and is_causal:
            layers = list(map(_looking_back, layers))
        is_ragged = None in (signature.shape or ())
        branches[name] = _sequence_branch(name, layers, inputs, tags, pooled) if is_ragged else layers
    return branches


def _looking_back(layer: Any) -> Any:
    """The layer, changed so that no step reads a later one."""
    if layer["type"] == "rnn":
        return layer | {"bidirectional": False}
    return layer | {"padding": "causal"} if layer["type"] == "conv1d" else layer


def _sequence_branch(
    name: str, body: Layers, inputs: Mapping[str, Input], tags: list[str], pooled: bool
) -> Layers:
    """Inputs with the same steps are joined step by step. Tags see the sample's table columns at every step."""
    *layers, pool = body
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
    return [*layers, *heads, pool] if pooled else [*layers, *heads]
