"""The default network: a branch for each kind of input, joined before the heads."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from layers.declarations import kind_called, layer_names, spelt_out
from layers.kinds.boundary.spec import Input, Output
from layers.kinds.embedding.spec import TableInput
from trainer.config.data import DataConfig
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import loader_for
from trainer.inputs.abilities import CanBePaired, HasDefaultModel
from trainer.inputs.base import Layers

TAGS_WEIGHT = 4.0
"""The loss weight of a per-step tagging head, when the network also predicts a per-sample target.

The tagging loss is a mean over steps, so a weight of 1 would be too little.
"""

UNSET: dict[str, Any] = {"loss": {}, "transform": None, "threshold": None, "positive": None}
"""The options of a head that depend on its target, with the values that clear them."""


def build_branched_network(encoding: Encoding, data: DataConfig, *, is_pretrained: bool) -> Layers:
    """Build the default network: a branch for each input, joined before the heads."""
    read_rows = cache(lambda: loader_for(data).read_training_rows(encoding)[0])
    published = {
        each.name: layers
        for each in encoding.inputs
        if is_pretrained
        and isinstance(each, HasDefaultModel)
        and (layers := each.pretrained_layers(read_rows))
    }
    texts = [each for each in encoding.inputs if each.name in published and isinstance(each, CanBePaired)]
    if len(texts) == 2 and (compared := texts[0].pair_layers(texts[1], read_rows)):
        published |= {texts[0].name: compared, texts[1].name: []}
    return _join_branches(encoding, must_look_back(data), published)


def must_look_back(data: DataConfig) -> bool:
    """Whether the prediction for a step must not depend on later steps."""
    return data.sequence is not None and not data.sequence.look_ahead


def _join_branches(encoding: Encoding, is_causal: bool, published: Mapping[str, Layers]) -> Layers:
    inputs = encoding.input_signatures()
    pooled = any(target.timeline is None for target in encoding.targets)
    branches = _build_branches(encoding, pooled, is_causal, published)
    table = ["features"] if pooled and _has_table(inputs) else []
    if len(branches) + len(table) == 1:
        ((name, (first, *rest)),) = branches.items()
        source = {"from": name} if len(inputs) > 1 and "from" not in first else {}
        body = [first | source, *rest]
        return avoid_input_names(inputs, [*body, "head"] if pooled else body)
    blocks = [
        {
            "type": "block",
            "name": _find_free_name(f"{name.replace('.', '_')}_branch", inputs),
            "from": name,
            "layers": avoid_input_names(inputs, layers),
        }
        for name, layers in branches.items()
    ]
    joined = {"type": "concat", "from": [block["name"] for block in blocks] + table}
    top = [joined, {"type": "dense", "name": "hidden", "units": 128}, "relu", "head"]
    return avoid_input_names(inputs, [*blocks, *top] if pooled else blocks)


def adapt_to_new_targets(layers: Layers, old: Encoding, new: Encoding) -> Layers:
    """Adapt a checkpoint's layers to new targets, dropping the heads and head options that no longer apply."""
    was, now = old.target_signatures(), new.target_signatures()

    def adapt(layer: dict[str, Any]) -> Layers:
        if "layers" in layer:
            return [layer | {"layers": adapt_to_new_targets(layer["layers"], old, new)}]
        if not issubclass(kind_called(layer["type"]), Output) or was == now:
            return [layer]
        target = layer["target"]
        if target in now:
            return [layer if was[target] == now[target] else layer | UNSET]
        return [layer | UNSET | {"target": None}] if target is None or now.keys() - was.keys() else []

    return [each for layer in layers for each in adapt(layer)]


def _has_table(inputs: Mapping[str, Input]) -> bool:
    return any(isinstance(each, TableInput) for each in inputs.values())


def _find_free_name(name: str, inputs: Collection[str]) -> str:
    """Add `_layer` to a name until no input has it, since a layer with an input's name would hide that input."""
    return _find_free_name(f"{name}_layer", inputs) if name in inputs else name


def avoid_input_names(inputs: Collection[str], layers: Layers) -> Layers:
    """Rename each layer that has the name of an input, which it would hide."""
    written: Layers = list(map(spelt_out, layers))
    return [
        layer | {"name": _find_free_name(name, inputs)} if name in inputs else layer
        for layer, name in zip(written, layer_names(layers), strict=True)
    ]


def _build_branches(
    encoding: Encoding, pooled: bool, is_causal: bool, published: Mapping[str, Layers]
) -> dict[str, Layers]:
    """Build the layers for each input that leads to a target. If `pooled`, every branch ends in a vector.

    `published` has the layers of the inputs that published models read. One with none is read by another's branch.
    """
    inputs, branches = encoding.input_signatures(), {}
    timelines = {each.name: each.timeline for each in encoding.targets if each.timeline}
    for encoder in encoding.inputs:
        name, signature = encoder.name, inputs[encoder.name]
        tags = [target for target, steps in timelines.items() if encoding.aligned.get(steps, steps) == name]
        if (
            encoder.is_table_part
            or signature.aligned_with
            or published.get(name) == []
            or not (pooled or tags)
        ):
            continue
        layers = list(map(spelt_out, published.get(name) or encoder.default_layers()))
        if tags and is_causal:
            layers = list(map(_make_causal, layers))
        is_ragged = None in (signature.shape or ())
        branches[name] = _build_sequence_branch(name, layers, inputs, tags, pooled) if is_ragged else layers
    return branches


def _make_causal(layer: Any) -> Any:
    """The layer, changed so that no step reads a later one."""
    if layer["type"] == "rnn":
        return layer | {"bidirectional": False}
    return layer | {"padding": "causal"} if layer["type"] == "conv1d" else layer


def _build_sequence_branch(
    name: str, body: Layers, inputs: Mapping[str, Input], tags: list[str], pooled: bool
) -> Layers:
    """Build the layers for a sequence input, concatenating it at each step with other inputs of the same lengths.

    Each per-step target in `tags` gets a head. If there are any, the sample's table columns are also concatenated at
    every step.
    """
    *layers, pool = body
    steps = [name, *(other for other, signature in inputs.items() if signature.aligned_with == name)]
    with_table = bool(tags) and _has_table(inputs)
    if len(steps) > 1 or with_table:
        readers = {
            other: {"type": "embedding", "name": _find_free_name(f"embedding_{index}", inputs), "size": 16}
            for index, other in enumerate(steps, 1)
            if inputs[other].levels
        }
        if name in readers:
            readers[name] = layers.pop(0) | {"name": _find_free_name("embedding", inputs)}
        if with_table:
            steps.append("features")
            readers["features"] = {
                "type": "reshape",
                "name": _find_free_name("context", inputs),
                "shape": [1, -1],
            }
        joined = {"type": "concat", "from": [readers[s]["name"] if s in readers else s for s in steps]}
        layers = [*(reader | {"from": source} for source, reader in readers.items()), joined, *layers]
    heads = [
        {"type": "head", "name": f"tags_{index + 1}" if index else "tags", "target": tag}
        | ({"weight": TAGS_WEIGHT} if pooled else {})
        for index, tag in enumerate(tags)
    ]
    return [*layers, *heads, pool] if pooled else [*layers, *heads]
