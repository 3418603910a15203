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
from trainer.config.hydra_state import use_resolvers
from trainer.config.overrides import Override, walk
from trainer.config.places import key_of
from trainer.config.run import RunConfig

FIX = "name a key that is set, or write `\\${` for the characters themselves"
BLOCKS = ("network", "blocks")
"""The key of the block definitions, whose references are resolved where a block is used and not where it is defined."""
LAYER_DEFAULTS = "_layer_defaults_"
"""The temporary key under which references find the options that layers leave at their defaults."""
OWN_PREFIX = "stackfit."
"""The prefix under which our `eval` and `hydra` resolvers are registered.

Resolvers are global, and the calling program's of those names would run Python or read its own Hydra config.
"""

OPENING = r"(?<!\\)(?P<backslashes>(?:\\\\)*)\$\{\s*"
"""The start of a reference that is not escaped."""
OWN_CALL = re.compile(OPENING + r"(?P<resolver>eval|hydra)\s*:")
KEY_REFERENCE = re.compile(r"\$\{[\w.\[\]-]+\}")
LAYER_REFERENCE = re.compile(OPENING + r"(?P<key>network\.layers\.[^${}:]+?)\s*\}")
VARIABLE_REFERENCE = re.compile(OPENING + r"vars\.(?P<name>[^${}:.\[\s]+)[.\[\s}]")


def map_references(value: Any, change: Callable[[str, Key], Any], key: Key = ()) -> Any:
    """Copy `value`, replacing each text that holds `${` by `change(text, key)`."""
    if isinstance(value, dict):
        return {name: map_references(item, change, (*key, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [map_references(item, change, (*key, index)) for index, item in enumerate(value)]
    return change(value, key) if isinstance(value, str) and "${" in value else value


def calls_resolver(text: str) -> bool:
    """Whether `text` has a reference that reaches beyond the run's own settings, such as to the environment.

    >>> calls_resolver("a=${oc.env:HOME}"), calls_resolver("a=${eval:'2 * ${vars.b}'}")
    (True, False)
    """
    return bool(re.search(r"\$\{(?!eval:)", KEY_REFERENCE.sub("_", text)))


def is_referred_to(section: str, name: str, within: Any) -> bool:
    """Whether a reference in `within` may read `section.name`, by that name or through a computed key."""
    texts: list[str] = []
    map_references(within, lambda text, _: texts.append(text))
    pattern = rf"(\b{section}\.|\$\{{\.+){re.escape(name)}\b|\b{section}(\s*[}}\[]|\.\w*\$)"
    return any(re.search(pattern, text) for text in texts)


def find_idle_overrides(overrides: Sequence[Override], settings: dict[str, Any]) -> Mistakes:
    """Report overrides of `vars` that nothing refers to.

    Any name is valid there, so only this reveals a misspelling.
    """
    mistakes, everything = Mistakes(), [settings, *(override.value for override in overrides)]
    for override in overrides:
        section, name, *_ = (*override.key.split("."), "")
        if section != "vars" or not name or override.deletes or is_referred_to(section, name, everything):
            continue
        variables = settings.get("vars")
        known = list(variables) if isinstance(variables, dict) else []
        read = [each for each in known if is_referred_to(section, each, everything)]
        place = f"override {override.text}"
        mistakes.append(Mistake(f"nothing refers to `vars.{name}`", suggestion(name, read), place=place))
    return mistakes


class Interpolator:
    """Resolves references. They may name any setting, even one left at its default, and may name layers by name."""

    def __init__(self, settings: dict[str, Any], composed: DictConfig) -> None:
        self.settings = settings
        self.composed = composed
        self._layer_defaults: list[Any] = []
        self._refused: dict[Key, Mistake] = {}

    def resolve_all(self, mistakes: Mistakes) -> dict[str, Any]:
        """Return the settings with references resolved. One that fails stays as written, and is added to `mistakes`.

        If a relative reference fails, as a block's parameter does when its value is bad, the mistakes are raised at
        once. Only the cause is reported, since the value would fail again at every place that reads it.
        """
        direct, handed_on = Mistakes(), Mistakes()

        def resolve(text: str, key: Key) -> Any:
            with (handed_on if "${." in text else direct).gather():
                return text if key[:2] == BLOCKS else self.resolve_key(key)
            return text

        settings: dict[str, Any] = map_references(self.settings, resolve)
        mistakes += direct or handed_on[:1]
        if handed_on:
            mistakes.raise_any()
        return settings

    def resolve_key(self, key: Key) -> Any:
        root = self._root
        if key in self._refused:
            raise InputError.of([self._refused[key]])
        try:
            with use_resolvers(
                {f"{OWN_PREFIX}eval": _evaluate, f"{OWN_PREFIX}hydra": self._get_hydra_setting}
            ):
                found = reduce(getitem, key, root)
                return OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
        except OmegaConfBaseException as error:
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, InputError):
                cause = cause.__context__
            if cause is None:
                raise InputError(str(error).splitlines()[0], fix=FIX, key=key) from None
            raise InputError(cause.mistakes[0].problem, fix=cause.mistakes[0].fix, key=key) from None

    def _get_hydra_setting(self, dotted: str) -> Any:
        return OmegaConf.select(self.composed.hydra, dotted)

    @cached_property
    def _root(self) -> Any:
        settings = map_references(self.settings, self._rewrite_for_omegaconf)
        filled = {name: _fill_defaults(name, settings.get(name, {})) for name in RunConfig.option_names()}
        try:
            return OmegaConf.create(settings | filled | {LAYER_DEFAULTS: self._layer_defaults})
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0], fix=FIX, key=key_of(error.full_key)) from None

    def _rewrite_for_omegaconf(self, text: str, key: Key) -> str:
        """Rewrite references for OmegaConf: layers' names become indices, and `eval` and `hydra` get `OWN_PREFIX`."""
        variables = self.settings.get("vars")
        known = list(variables) if isinstance(variables, dict) else []
        try:
            for name in (match["name"] for match in VARIABLE_REFERENCE.finditer(text)):
                if name not in known:
                    fix = suggestion(name, known) if known else "set it under `vars:`"
                    raise InputError(f"there is no `vars.{name}`", fix=fix)
            text = LAYER_REFERENCE.sub(
                lambda match: f"{match['backslashes']}${{{self._replace_names_by_indices(match['key'])}}}",
                text,
            )
        except InputError as error:
            self._refused[key] = Mistake(error.mistakes[0].problem, error.mistakes[0].fix, key)
        return OWN_CALL.sub(rf"\g<backslashes>${{{OWN_PREFIX}\g<resolver>:", text)

    @cached_property
    def _walked(self) -> dict[str, Any]:
        """A copy of the settings to pass to `walk`, which adds missing sections to its argument."""
        return copy.deepcopy(self.settings)

    def _replace_names_by_indices(self, dotted: str) -> str:
        network = self.settings.get("network")
        if not isinstance(network, dict) or network.get("layers") is None:
            fix = "write the layers out; `stackfit init` prints them"
            raise InputError(
                f"`{dotted}` is in the default network, which the data has yet to choose", fix=fix
            )
        parent, key = walk(self._walked, re.sub(r"\[(-?\d+)\]", r".\1", dotted).split("."))
        if isinstance(parent, dict) and key[-1] not in parent and isinstance(key[-2], int):
            self._layer_defaults.append(_find_default(parent, str(key[-1]), network.get("blocks") or {}))
            key = (LAYER_DEFAULTS, len(self._layer_defaults) - 1)
        return ".".join(map(str, key))


def _find_default(layer: dict[str, Any], option: str, blocks: dict[str, Any]) -> Any:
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
    """The `eval` resolver. It joins its arguments, since OmegaConf cuts an unquoted expression at its commas."""
    return calculate(",".join(map(str, parts)))


def _fill_defaults(name: str, section: Any) -> Any:
    if isinstance(section, dict):
        with suppress(InputError):
            kind = {"type": section["type"]} if "type" in section else {}
            if isinstance(defaults := getattr(RunConfig.parse({name: kind}), name), Options):
                return defaults.to_dict() | section
    return section
