"""`network.blocks`: stacks of layers that are defined once, with parameters, and used like any layer type.

A use of a block is first *opened*: it gets a copy of the definition, whose `${params.NAME}` become relative
references to the use's own keys. Overrides and references can then reach into it. Once they are resolved, the use
is *closed* into a plain `block` layer, so no later code knows of definitions.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from operator import getitem
from typing import Any

from omegaconf import MISSING, DictConfig

from layers.declarations import STACK_OPTIONS, layer_names, layer_types, spelt_out
from layers.errors import InputError, Key, Mistake, Mistakes, listing, nearest, suggestion
from layers.kinds.block.spec import LayerBlock
from layers.wiring import MAX_NODES
from trainer.config.interpolation import BLOCKS, OPENING, Interpolator, is_referred_to, map_references
from trainer.config.places import Places
from trainer.config.yaml_text import MAX_DEPTH, escape_references

USE_ONLY = ("name", "from")
DEFINITION_KEYS = ("params", *(name for name in LayerBlock.option_names() if name not in USE_ONLY))
RESERVED = ("type", *USE_ONLY, *STACK_OPTIONS)
"""The names that a block's parameters may not have.

A parameter may share its name with any other option of a block, such as `repeat`, and then shadows that option.
"""
HIDDEN = "_hidden_"
"""The prefix added to a block's option while a parameter has the same name, so that a use can hold both keys."""
PARAMETER_REFERENCE = re.compile(OPENING + r"params\.(?P<name>[^${}:.\[\s]+)")


@dataclass
class OpenUse:
    layer: dict[str, Any]
    block: str
    inherited: dict[str, Any]
    """The options that the use took from the definition. They are removed if an override changes its type."""


class Blocks:
    """The block definitions in a run's settings. The methods expand the uses of those blocks in place."""

    def __init__(self, settings: dict[str, Any], places: Places) -> None:
        self.settings = settings
        self.places = places
        network = settings.get("network")
        self.definitions: dict[str, Any] = (network.get("blocks") or {}) if isinstance(network, dict) else {}
        self._open: dict[int, OpenUse] = {}
        self._check_definitions()

    def open_uses(self) -> None:
        """Copy its definition into each use of a block. Call this again after each change to the layers."""
        for count, (stack, index, key) in enumerate(self._walk_layers(self.settings)):
            if count > MAX_NODES:
                problem = f"the blocks expand to over {MAX_NODES:,} layers"
                raise InputError(problem, fix="use them less often", key=key[:3])
            name, earlier = _get_type(stack[index]), self._open.get(id(stack[index]))
            if earlier is not None and earlier.block != name:
                for option, value in self._open.pop(id(stack[index])).inherited.items():
                    if earlier.layer.get(option) is value:
                        del earlier.layer[option]
            if name in self.definitions:
                stack[index] = spelt_out(stack[index])
                self._open_use(stack[index], key)

    def open_all_uses(self, composed: DictConfig) -> None:
        """Open all uses, including those behind a reference to a type, a layer or a list.

        Call after the last override.
        """
        is_changed = bool(self.definitions)
        while is_changed:
            self.open_uses()
            self._require_arguments()
            interpolator, is_changed = Interpolator(self.settings, composed), False
            for parent, key in list(self._find_structural_references()):
                with suppress(InputError):  # it is reported with the other references
                    parent[key[-1]], is_changed = escape_references(interpolator.resolve_key(key)), True

    def close_uses(self, resolved: dict[str, Any], mistakes: Mistakes) -> None:
        """Turn each use in the `resolved` settings into a plain `block` layer, which keeps the use's name."""
        if not self.definitions:
            return
        layers = [(stack[index], key, stack) for stack, index, key in self._walk_layers(resolved)]
        names = {id(stack): layer_names(stack) for stack in {id(each): each for *_, each in layers}.values()}
        for layer, key, stack in layers:
            block = _get_type(layer)
            if block in self.definitions and isinstance(layer, dict):
                self._close_use(layer, names[id(stack)][int(key[-1])], key, mistakes)
            elif (
                block not in layer_types()
                and (near := nearest(block, [*self.definitions, *layer_types()])) in self.definitions
            ):
                mistakes.append(
                    Mistake(f"unknown layer type `{block}`", f"did you mean `{near}`?", (*key, "type"))
                )
        del resolved["network"]["blocks"]

    def _walk_layers(self, settings: dict[str, Any]) -> Iterator[tuple[list[Any], int, Key]]:
        return _walk_stacks(settings["network"], ("network",)) if self.definitions else iter(())

    def _get_parameters(self, block: str) -> dict[str, Any]:
        return self.definitions[block].get("params") or {}

    def _describe(self, block: str) -> str:
        origin = self.places.origins.get((*BLOCKS, block))
        return f"the block `{block}`" + (f", defined at {origin.place}," if origin else "")

    def _open_use(self, layer: dict[str, Any], key: Key) -> None:
        block = layer["type"]
        parameters = self._get_parameters(block)
        wanted: dict[str, Key] = {name: ("params", name) for name in parameters}
        if id(layer) not in self._open:  # later, an option is missing only if an override has removed it
            self._open[id(layer)] = OpenUse(layer, block, {})
            options = [name for name in self.definitions[block] if name != "params"]
            wanted |= {HIDDEN + name if name in parameters else name: (name,) for name in options}
        for name, source in wanted.items():
            if name not in layer:
                self.places.copy_into_use((*BLOCKS, block, *source), (*key, name))
                value = reduce(getitem, source, self.definitions[block])
                layer[name] = self._open[id(layer)].inherited[name] = self._bind_parameters(
                    value, block, (*key, name)
                )

    def _bind_parameters(self, value: Any, block: str, at: Key) -> Any:
        """Copy `value` from a block's definition to the key `at`, in a layer that uses the block.

        Each `${params.NAME}` becomes a relative reference to that layer's own `NAME` key.
        """

        def bind(text: str, key: Key) -> str:
            for name in (match["name"] for match in PARAMETER_REFERENCE.finditer(text)):
                if name not in (known := self._get_parameters(block)):
                    fix = suggestion(name, known) if known else "add it to the block's `params`"
                    raise InputError(
                        f"the block `{block}` has no parameter `{name}`", fix=fix, key=(*at, *key)
                    )
            dots = "." * (len(key) + 1)
            return PARAMETER_REFERENCE.sub(rf"\g<backslashes>${{{dots}\g<name>", text)

        return map_references(value, bind)

    def _require_arguments(self) -> None:
        mistakes = Mistakes()
        for stack, index, key in self._walk_layers(self.settings):
            if (block := _get_type(stack[index])) in self.definitions:
                mistakes += [
                    Mistake(f"{self._describe(block)} needs `{name}`", f"add `{name}:` with a value", key)
                    for name in self._get_parameters(block)
                    if stack[index][name] == MISSING
                ]
        mistakes.raise_any()

    def _find_structural_references(self) -> Iterator[tuple[Any, Key]]:
        """Yield the container and the key of each reference that may stand for a use of a block."""
        places: list[tuple[Any, Key]] = [(self.settings["network"], ("network", "layers"))]
        for stack, index, key in self._walk_layers(self.settings):
            places.append((stack, key))
            if isinstance(stack[index], dict):
                places += [(stack[index], (*key, name)) for name in ("type", *STACK_OPTIONS)]
        for parent, key in places:
            value = parent.get(key[-1]) if isinstance(parent, dict) else parent[key[-1]]
            if isinstance(value, str) and re.search(OPENING, value):
                yield parent, key

    def _close_use(self, layer: dict[str, Any], name: str, key: Key, mistakes: Mistakes) -> None:
        block = layer["type"]
        known = ["type", *self._get_parameters(block), *LayerBlock.option_names()]
        options = {
            option.removeprefix(HIDDEN): layer[option]
            for option in layer
            if option not in self._get_parameters(block)
        }
        for option in [option for option in options if option not in known]:
            del options[option]
            problem = f"{name}: {self._describe(block)} has no parameter `{option}`"
            mistakes.append(Mistake(problem, suggestion(option, known[1:]), (*key, option)))
        layer.clear()
        layer.update(options, type=LayerBlock.type_name, name=name)

    def _check_definitions(self) -> None:
        if not isinstance(self.definitions, dict):
            fix = "write `NAME: {params: ..., layers: ...}` under it"
            raise InputError(f"`blocks` cannot be {self.definitions!r:.60}", fix=fix, key=BLOCKS)
        mistakes = Mistakes()
        for block in self.definitions:
            with mistakes.gather(*BLOCKS, block, subject=f"the block `{block}`"):
                self._check_definition(block)
        mistakes.raise_any()
        self._check_no_recursion()

    def _check_definition(self, block: str) -> None:
        definition = self.definitions[block]
        if block in layer_types():
            raise InputError("has the name of a layer type", fix="rename it")
        if not isinstance(definition, dict):
            raise InputError(f"cannot be {definition!r:.60}", fix="put its layers under `layers:`")
        for option in definition:
            if option not in DEFINITION_KEYS:
                near = nearest(option, DEFINITION_KEYS)
                fix = f"did you mean `{near}`?" if near else "put parameters under `params:`"
                raise InputError(
                    f"unknown option `{option}`",
                    fix="give it to each use" if option in USE_ONLY else fix,
                    key=(option,),
                )
        if "layers" not in definition:
            near = nearest(block, [other for other in self.definitions if other != block])
            raise InputError("has no layers", fix=f"did you mean `{near}`?" if near else "add `layers:`")
        if not isinstance(parameters := self._get_parameters(block), dict):
            fix = f'write `NAME: DEFAULT` pairs, with "{MISSING}" where there is no default'
            raise InputError(f"`params` cannot be {parameters!r:.60}", fix=fix, key=("params",))
        read = [name for name in parameters if is_referred_to("params", name, definition)]
        for name in parameters:
            if name in RESERVED or not re.fullmatch(r"[^\W\d][\w-]*", name):
                fix = f"use letters, digits and underscores, and none of {listing(RESERVED)}"
                raise InputError(f"a parameter cannot be called `{name}`", fix=fix, key=("params", name))
            if name not in read and self.places.is_overridden((*BLOCKS, block, "params", name)):
                raise InputError(
                    f"nothing refers to `params.{name}`", fix=suggestion(name, read), key=("params", name)
                )

    def _check_no_recursion(self) -> None:
        uses = {
            block: {
                _get_type(stack[index]): key
                for stack, index, key in _walk_stacks(definition, (*BLOCKS, block))
            }
            for block, definition in self.definitions.items()
        }
        try:
            TopologicalSorter(uses).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"{self._describe(cycle[0])} contains itself: {' -> '.join(cycle)}"
            raise InputError(
                problem, fix="use `repeat` to repeat layers", key=uses[cycle[-2]][cycle[-1]]
            ) from None


def _get_type(layer: object) -> str:
    written = spelt_out(layer)
    return str(written.get("type")) if isinstance(written, dict) else ""


def _walk_stacks(holder: Any, key: Key) -> Iterator[tuple[list[Any], int, Key]]:
    """Yield the list, the index and the key of each layer at any depth. The caller may change a layer as it comes."""
    if len(key) > MAX_DEPTH:
        raise InputError("the blocks nest too deep", fix="see that none contains itself", key=key[:3])
    for option in STACK_OPTIONS:
        stack = holder.get(option) if isinstance(holder, dict) else None
        if isinstance(stack, list):
            for index in range(len(stack)):
                yield stack, index, (*key, option, index)
                yield from _walk_stacks(stack[index], (*key, option, index))
