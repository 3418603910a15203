"""Parses a user's list of layers into validated, named `Layer` objects."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from layers.base import KINDS, Layer
from layers.discovery import load_installed_plugins
from layers.errors import InputError, Mistakes, filed_under, suggestion

ANY_LAYER = {"$comment": "any layer"}
"""A placeholder in the JSON Schema for the union of all layer kinds, which is known only once plug-ins load."""
STACK_OPTIONS = ("layers", "shortcut")
"""The options of a layer that hold lists of further layers."""


def spelt_out(item: object) -> object:
    """Return a layer as a mapping, whether it is given as a bare name, a `Layer` or a mapping.

    >>> spelt_out("relu")
    {'type': 'relu'}
    """
    if isinstance(item, Layer):
        return item.to_dict()
    return {"type": item} if isinstance(item, str) else item


def layer_names(items: Sequence[object]) -> list[str]:
    """The name of each layer: its own, or else the first of `TYPE`, `TYPE_2`, ... that is free.

    >>> layer_names(["relu", {"type": "dense", "name": "relu_2"}, "relu"])
    ['relu', 'relu_2', 'relu_3']
    """
    mappings = [item if isinstance(item, dict) else {} for item in map(spelt_out, items)]
    taken = {str(item["name"]) for item in mappings if item.get("name") is not None}
    counts: Counter[str] = Counter()

    def find_free_name(kind: str) -> str:
        while True:
            counts[kind] += 1
            name = kind if counts[kind] == 1 else f"{kind}_{counts[kind]}"
            if name not in taken:
                return name

    return [
        find_free_name(str(item.get("type", "layer"))) if item.get("name") is None else str(item["name"])
        for item in mappings
    ]


def parse_layers(items: object) -> list[Layer]:
    """Validate every layer. The key of each mistake starts with the layer's index."""
    if not isinstance(items, list | tuple) or not items:
        raise InputError("`layers` must be a list of one or more layers", fix="start each layer with `- `")
    mistakes = Mistakes()
    layers = []
    seen = set()
    for index, (item, name) in enumerate(zip(map(spelt_out, items), layer_names(items), strict=True)):
        with mistakes.gather(index):
            if name in seen:
                raise InputError(f"two layers are named `{name}`", fix="rename one of them", key=("name",))
            seen.add(name)
            kind, options = _split_kind_and_options(item)
            with mistakes.gather(index, subject=f"{name} ({kind.type_name})"):
                layers.append(kind.parse(options | {"name": name}))
    mistakes.raise_any()
    return layers


def nested_layers(layers: Iterable[Layer]) -> Iterator[Layer]:
    """Yield `layers` and all the layers inside them, at any depth."""
    for layer in layers:
        yield layer
        for option in STACK_OPTIONS:
            if isinstance(inner := getattr(layer, option, None), list):
                yield from nested_layers(each for each in inner if isinstance(each, Layer))


def kind_called(name: str) -> type[Layer]:
    """The `Layer` class for a `type`, which may be one of the class's shorthands."""
    types = layer_types()
    if name not in types:
        load_installed_plugins()
        types = layer_types()
    if name not in types:
        raise InputError(f"unknown layer type `{name}`", fix=suggestion(name, types))
    return types[name]


def layer_types() -> dict[str, type[Layer]]:
    """The `Layer` class for each `type` and shorthand that is registered so far."""
    return {name: kind for kind in KINDS.values() for name in (kind.type_name, *kind.shorthands())}


def _split_kind_and_options(item: object) -> tuple[type[Layer], dict[str, Any]]:
    if not isinstance(item, dict) or not isinstance(item.get("type"), str):
        raise InputError(
            f"the layer {item!r:.60} has no `type`", fix="write it as `relu` or `{type: dense, units: 64}`"
        )
    with filed_under("type"):
        kind = kind_called(item["type"])
    return kind, kind.shorthands().get(item["type"], {}) | item | {"type": kind.type_name}


Stack = Annotated[
    list[Layer],
    PlainValidator(parse_layers),
    PlainSerializer(lambda layers: [layer.to_dict() for layer in layers]),
    WithJsonSchema({"type": "array", "minItems": 1, "items": ANY_LAYER}),
]
"""The type of an option that holds layers."""
