"""Resolving `${...}`, once and after the overrides. The result never passes through OmegaConf again."""

import copy
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from layers.declarations import kind_called
from layers.errors import InputError, Key, Mistake, Mistakes, suggestion
from layers.options import Options
from trainer.config.arithmetic import calculate
from trainer.config.hydra_state import resolving
from trainer.config.overrides import Override, walk
from trainer.config.places import key_of
from trainer.config.run import RunConfig

FIX = "name a key that is set, or write `\\${` for the characters themselves"
BLOCKS = ("network", "blocks")
"""Their references are resolved where a block is used, not where it is defined."""
LAYER_DEFAULTS = "_layer_defaults_"
"""Where references find the options that layers leave at their defaults."""
OWN_PREFIX = "stackfit."
"""Our `eval` and `hydra` are registered under it. Resolvers are global, and those of the calling program would run
Python and read its own Hydra config."""

OPENING = r"(?<!\\)(?P<backslashes>(?:\\\\)*)\$\{\s*"
"""The start of a reference that is not escaped."""
OWN_CALL = re.compile(OPENING + r"(?P<resolver>eval|hydra)\s*:")
KEY_REFERENCE = re.compile(r"\$\{[\w.\[\]-]+\}")
LAYER_REFERENCE = re.compile(OPENING + r"(?P<key>network\.layers\.[^${}:]+?)\s*\}")
VARIABLE_REFERENCE = re.compile(OPENING + r"vars\.(?P<name>[^${}:.\[\s]+)[.\[\s}]")


def map_references(value: Any, change: Callable[[str, Key], Any], key: Key = ()) -> Any:
    """A copy of `value`, with `change` applied to each text that holds `${`, and to its key."""
    if isinstance(value, dict):
        return {name: map_references(item, change, (*key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [map_references(item, change, (*key, index)) for index, item in enumerate(value)]
    return change(value, key) if isinstance(value, str) and "${" in value else value


def calls_resolver(text: str) -> bool:
    """Whether a reference in the text reaches beyond the run's own settings.

    >>> calls_resolver("a=${oc.env:HOME}"), calls_resolver("a=${eval:'2 * ${vars.b}'}")
    (True, False)
    """
    return bool(re.search(r"\$\{(?!eval:)", KEY_REFERENCE.sub("_", text)))


def is_referred_to(section: str, name: str, within: Any) -> bool:
    """Whether a reference in `within` may read `section.name`: by that name, or in a way that names no key."""
    texts: list[str] = []
    map_references(within, lambda text, _: texts.append(text))
    pattern = rf"(\b{section}\.|\$\{{\.+){re.escape(name)}\b|\b{section}(\s*[}}\[]|\.\w*\$)"
    return any(re.search(pattern, text) for text in texts)


def idle_overrides(overrides: Sequence[Override], settings: dict[str, Any]) -> Mistakes:
    """Any name is valid under `vars`, so only its lack of readers shows that an override is misspelt."""
    mistakes, everything = Mistakes(), [settings, *(override.value for override in overrides)]
    for override in overrides:
        section, name, *_ = (*override.key.split("."), "")
        if (
            section == "vars"
            and name
            and not override.deletes
            and not is_referred_to(section, name, everything)
        ):
            variables = settings.get("vars")
            read = (
                [each for each in variables if is_referred_to(section, each, everything)]
                if isinstance(variables, dict)
                else []
            )
            place = f"override {override.text}"
            mistakes.append(Mistake(f"nothing refers to `vars.{name}`", suggestion(name, read), place=place))
    return mistakes


class Interpolator:
    """A reference may name any key of `settings`, or one that was left at its default, and a layer by its name."""

    def __init__(self, settings: dict[str, Any], composed: DictConfig) -> None:
        self.settings = settings
        self.composed = composed
        self._layer_defaults: list[Any] = []
        self._refused: dict[Key, Mistake] = {}

    def resolved(self, mistakes: Mistakes) -> dict[str, Any]:
        """A value that cannot be resolved stays as written, and adds to `mistakes`.

        One that a block hands on fails again wherever it is read. Then the cause alone is raised, at once.
        """
        direct, handed_on = Mistakes(), Mistakes()

        def resolve(text: str, key: Key) -> Any:
            with (handed_on if "${." in text else direct).gather():
                return text if key[:2] == BLOCKS else self.value_at(key)
            return text

        settings: dict[str, Any] = map_references(self.settings, resolve)
        mistakes += direct or handed_on[:1]
        if handed_on:
            mistakes.raise_any()
        return settings

    def value_at(self, key: Key) -> Any:
        root = self._root
        if key in self._refused:
            raise InputError.of([self._refused[key]])
        try:
            with resolving({f"{OWN_PREFIX}eval": _evaluate, f"{OWN_PREFIX}hydra": self._hydra_setting}):
                found = reduce(getitem, key, root)
                return OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
        except OmegaConfBaseException as error:
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, InputError):
                cause = cause.__context__
            if cause is None:
                raise InputError(str(error).splitlines()[0], fix=FIX, key=key) from None
            raise InputError(cause.mistakes[0].problem, fix=cause.mistakes[0].fix, key=key) from None

    def _hydra_setting(self, dotted: str) -> Any:
        return OmegaConf.select(self.composed.hydra, dotted)

    @cached_property
    def _root(self) -> Any:
        settings = map_references(self.settings, self._for_omegaconf)
        filled = {name: _filled(name, settings.get(name, {})) for name in RunConfig.option_names()}
        try:
            return OmegaConf.create(settings | filled | {LAYER_DEFAULTS: self._layer_defaults})
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0], fix=FIX, key=key_of(error.full_key)) from None

    def _for_omegaconf(self, text: str, key: Key) -> str:
        """The text with layers' indices for their names, and our own resolvers."""
        variables = self.settings.get("vars")
        known = list(variables) if isinstance(variables, dict) else []
        try:
            for name in (match["name"] for match in VARIABLE_REFERENCE.finditer(text)):
                if name not in known:
                    fix = suggestion(name, known) if known else "set it under `vars:`"
                    raise InputError(f"there is no `vars.{name}`", fix=fix)
            text = LAYER_REFERENCE.sub(
                lambda match: f"{match['backslashes']}${{{self._indexed(match['key'])}}}", text
            )
        except InputError as error:
            self._refused[key] = Mistake(error.mistakes[0].problem, error.mistakes[0].fix, key)
        return OWN_CALL.sub(rf"\g<backslashes>${{{OWN_PREFIX}\g<resolver>:", text)

    @cached_property
    def _walked(self) -> dict[str, Any]:
        """A copy of the settings, since walking them spells out what is missing."""
        return copy.deepcopy(self.settings)

    def _indexed(self, dotted: str) -> str:
        network = self.settings.get("network")
        if not isinstance(network, dict) or network.get("layers") is None:
            fix = "write the layers out; `stackfit init` prints them"
            raise InputError(
                f"`{dotted}` is in the default network, which the data has yet to choose", fix=fix
            )
        parent, key = walk(self._walked, re.sub(r"\[(-?\d+)\]", r".\1", dotted).split("."))
        if isinstance(parent, dict) and key[-1] not in parent and isinstance(key[-2], int):
            self._layer_defaults.append(_default_of(parent, str(key[-1]), network.get("blocks") or {}))
            key = (LAYER_DEFAULTS, len(self._layer_defaults) - 1)
        return ".".join(map(str, key))


def _default_of(layer: dict[str, Any], option: str, blocks: dict[str, Any]) -> Any:
    name = str(layer.get("type"))
    kind = kind_called("block" if name in blocks else name)
    implied = kind.shorthands().get(name, {})
    defaults = {
        field.alias or key: field.default
        for key, field in kind.model_fields.items()
        if not field.is_required()
    }
    if option not in defaults | implied:
        raise InputError(f"the layer ({name}) has no `{option}`", fix=suggestion(option, [*layer, *defaults]))
    default = (defaults | implied)[option]
    return default.to_dict() if isinstance(default, Options) else default


def _evaluate(*parts: object) -> float:
    """OmegaConf cuts an expression that is not quoted at its commas."""
    return calculate(",".join(map(str, parts)))


def _filled(name: str, section: Any) -> Any:
    if isinstance(section, dict):
        with suppress(InputError):
            kind = {"type": section["type"]} if "type" in section else {}
            if isinstance(defaults := getattr(RunConfig.parse({name: kind}), name), Options):
                return defaults.to_dict() | section
    return section
