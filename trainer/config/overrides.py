"""`key=value` arguments: Hydra's grammar for the values, and keys that can name a layer."""

import copy
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from hydra.core.override_parser import types as hydra_types
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from layers.declarations import STACK_OPTIONS, layer_names, spelt_out
from layers.errors import InputError, Key, Mistakes, suggestion
from trainer.config import yaml_text

PATH_KEYS = (
    "data.train",
    "data.validation",
    "data.test",
    "train.init_from",
    "hydra.run.dir",
    "hydra.sweep.dir",
)
OPEN_MAPPINGS = ("types", "class_weights", "combine")
"""The settings whose keys are the user's own names, which may hold dots."""


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    text: str
    """The argument as the user typed it."""
    deletes: bool = False

    @property
    def names_layer(self) -> bool:
        return self.key.startswith("network.layers.")

    def apply(self, settings: dict[str, Any]) -> Key:
        """Change `settings` in place, and give the key with every layer's name turned into its index."""
        try:
            # Walking makes the missing sections, which a refused deletion must not leave behind.
            parent, key = walk(copy.deepcopy(settings) if self.deletes else settings, self.key.split("."))
        except InputError as error:
            (mistake,) = error.mistakes
            raise InputError(mistake.problem, fix=mistake.fix, place=f"override {self.text}") from None
        if not self.deletes:
            parent[key[-1]] = copy.deepcopy(self.value)
        elif isinstance(key[-1], int) or key[-1] in parent:
            del walk(settings, self.key.split("."))[0][key[-1]]
        else:
            raise InputError(
                f"`{self.key}` is not set", fix="remove the override", place=f"override {self.text}"
            )
        return key


def parse_override(text: str) -> Override:
    key, value_text = split_override(text)
    if text.startswith("~"):
        return Override(key, None, text, deletes=True)
    if parse_sweep(key, value_text) is not None:
        fix = "add `-m` to sweep over them, write a list as [a,b], or quote text that holds a comma"
        raise InputError("this gives several values", fix=fix, place=f"override {text}")
    return Override(key, _parse_value(key, value_text, text), text)


def parse_overrides(arguments: Sequence[str]) -> tuple[list[Override], Mistakes]:
    """Parse `key=value` arguments. Return the valid overrides, and the mistakes in the others."""
    overrides, mistakes = [], Mistakes()
    for text in arguments:
        with mistakes.gather():
            overrides.append(parse_override(text))
    return overrides, mistakes


def split_override(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key.lstrip("+~") or not (equals or text.startswith("~")):
        raise InputError(f"`{text}` is not an override", fix="write it as key=value, such as train.epochs=3")
    key = key.lstrip("+~")
    return re.sub(r"\[(-?\d+)\]", r".\1", key) if key.startswith("network.") else key, value


def parse_sweep(key: str, value_text: str) -> hydra_types.Override | None:
    """Parse a value that stands for several, such as `1,2,3`. None for a single value, or a path that has a comma."""
    if key in PATH_KEYS and (key.startswith("hydra.") or os.path.exists(value_text)):  # noqa: PTH110 (never raises)
        return None
    parsed = _parse_with_hydra(value_text)
    if parsed is None and re.fullmatch(r"[\w ./-]+(,[\w ./-]+)+", value_text):  # letters outside ASCII
        items = (item if item.isascii() else f"'{item.strip()}'" for item in value_text.split(","))
        parsed = _parse_with_hydra(",".join(items))
    return parsed if parsed is not None and parsed.is_sweep_override() else None


def _parse_value(key: str, value_text: str, text: str) -> Any:
    parsed = _parse_with_hydra(value_text)
    value = None if parsed is None or parsed.is_sweep_override() else parsed.value()
    is_list = key.startswith("data.") and value_text.startswith("[") and value_text.endswith("]")
    if key in PATH_KEYS and not is_list and not value_text.startswith(("{", "'", '"')):
        is_share = key == "data.validation" and isinstance(value, int | float)
        return value if is_share or value_text == "null" else value_text
    if parsed is not None:
        return value
    # Hydra refuses brackets and any letter outside ASCII, both of which column names have.
    if value_text[0] not in "[{":
        return value_text
    is_tight_mapping = value_text[0] == "{" and ": " not in value_text
    return yaml_text.load(
        value_text.replace(":", ": ") if is_tight_mapping else value_text, f"override {text}"
    ).values


@cache
def _parse_with_hydra(value_text: str) -> hydra_types.Override | None:
    with suppress(HydraException, RecursionError):
        return OverridesParser.create().parse_override(f"key={value_text}")
    return None


def walk(settings: dict[str, Any], parts: list[str]) -> tuple[Any, Key]:
    """Follow the `parts` of a dotted key, adding missing sections.

    Return the last part's container, and the full key.
    """
    node: Any = settings
    key: Key = ()
    while True:
        part, *parts = [".".join(parts)] if key and key[-1] in OPEN_MAPPINGS else parts
        if isinstance(node, dict) and part not in node and part in layer_names(_get_inner_layers(node, key)):
            part, parts = "layers", [part, *parts]  # BLOCK.NAME is short for BLOCK.layers.NAME
        if isinstance(node, list) and key[-1] in STACK_OPTIONS and part not in layer_names(node):
            holders = [name for name, item in zip(layer_names(node), node, strict=True) if _holds(item, part)]
            if len(holders) == 1:  # the only layer of that name, inside a block or an ensemble
                part, parts = holders[0], ["layers", part, *parts]
        step = _find_index(node, part, key) if isinstance(node, list) else part
        key += (step,)
        if not parts:
            return node, key
        child = node[step] if isinstance(step, int) else node.get(step)
        if isinstance(child, str) and (
            step in ("loss", "split") or key[-2:-1] in [(option,) for option in STACK_OPTIONS]
        ):
            child = spelt_out(child)
        node[step] = child if isinstance(child, dict | list) else {}
        node = node[step]


def _holds(item: object, name: str) -> bool:
    layers = item.get("layers") if isinstance(item, dict) else None
    return isinstance(layers, list) and (
        name in layer_names(layers) or any(_holds(each, name) for each in layers)
    )


def _get_inner_layers(node: dict[str, Any], key: Key) -> list[object]:
    layers = node.get("layers")
    is_block = key[:-1] == ("network", "blocks") or (bool(key) and isinstance(key[-1], int))
    return layers if isinstance(layers, list) and is_block else []


def _find_index(items: list[object], part: str, key: Key) -> int:
    names = layer_names(items) if key[-1] in STACK_OPTIONS else []
    if part in names:
        return names.index(part)
    if part.removeprefix("-").isdecimal() and -len(items) <= int(part) < len(items):
        return int(part) % len(items)
    fix = suggestion(part, names) if names else f"use an index from 0 to {len(items) - 1}"
    raise InputError(f"there is no {'layer' if names else 'item'} `{part}`", fix=fix)
