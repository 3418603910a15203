"""Resolving `${...}`, once and after the overrides. The result never passes through OmegaConf again."""

import copy
from contextlib import suppress
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from layers.errors import InputError, Key, Mistake, Mistakes
from trainer.config.places import key_of
from trainer.config.run import RunConfig

FIX = "name a key that is set, or write `\\${` for the characters themselves"


class Interpolator:
    """A reference may name any key of `settings`, or one that was left at its default."""

    def __init__(self, settings: dict[str, Any], composed: DictConfig) -> None:
        self.settings = settings
        self.composed = composed

    def resolved(self, mistakes: Mistakes) -> dict[str, Any]:
        """A value that cannot be resolved stays as written, and adds to `mistakes`."""
        settings: dict[str, Any] = self._resolved(self.settings, (), mistakes)
        return settings

    def _resolved(self, value: Any, key: Key, mistakes: Mistakes) -> Any:
        if isinstance(value, dict):
            return {name: self._resolved(item, (*key, name), mistakes) for name, item in value.items()}
        if isinstance(value, list):
            return [self._resolved(item, (*key, index), mistakes) for index, item in enumerate(value)]
        if not isinstance(value, str) or "${" not in value:
            return value
        root = self._root
        try:
            found = reduce(getitem, key, root)
            return OmegaConf.to_container(found, resolve=True) if OmegaConf.is_config(found) else found
        except OmegaConfBaseException as error:
            mistakes.append(Mistake(str(error).splitlines()[0], FIX, key))
            return value

    @cached_property
    def _root(self) -> Any:
        HydraConfig.instance().set_config(copy.deepcopy(self.composed))
        filled = {name: _filled(name, self.settings.get(name, {})) for name in RunConfig.option_names()}
        try:
            return OmegaConf.create(self.settings | filled)
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0], fix=FIX, key=key_of(error.full_key)) from None


def _filled(name: str, section: Any) -> Any:
    if isinstance(section, dict):
        with suppress(InputError):
            kind = {"type": section["type"]} if "type" in section else {}
            return getattr(RunConfig.parse({name: kind}), name).to_dict() | section
    return section
