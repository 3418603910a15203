"""Capabilities that are found without being listed: each is a folder, or a class that a plug-in defines."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Iterator, Mapping
from typing import TypeVar

from layers.errors import InputError, suggestion

T = TypeVar("T")

ENTRY_POINTS = "stackfit.layers"


class Registry(Mapping[str, type[T]]):
    """Classes by name. The built-in ones are defined in `module` of each folder of `package`."""

    def __init__(self, noun: str, package: str, module: str) -> None:
        self.noun = noun
        self.package = package
        self.module = module
        self._classes: dict[str, type[T]] = {}
        self._has_searched = False

    def load(self) -> None:
        """Import the built-in ones, once. A folder may lack the module, if it borrows another's."""
        if self._has_searched:
            return
        self._has_searched = True
        for folder in pkgutil.iter_modules(importlib.import_module(self.package).__path__):
            name = f"{self.package}.{folder.name}.{self.module}"
            if folder.ispkg and importlib.util.find_spec(name):
                importlib.import_module(name)

    def add(self, name: str, capability: type[T]) -> None:
        if not self.is_built_in(capability) and name in self and self.is_built_in(self[name]):
            raise InputError(f"the {self.noun} `{name}` is built in", fix="give yours another name")
        self._classes[name] = capability

    def is_built_in(self, capability: type) -> bool:
        return capability.__module__.startswith(f"{self.package}.")

    def called(self, name: str) -> type[T]:
        if name not in self:
            load_installed_plugins()
        if name not in self:
            raise InputError(f"unknown {self.noun} `{name}`", fix=suggestion(name, self))
        return self[name]

    def import_beside(self, capability: type, module: str, *, if_present: bool = False) -> None:
        """Import another part of a built-in capability, such as the one that needs torch."""
        name = f"{capability.__module__.rpartition('.')[0]}.{module}"
        if self.is_built_in(capability) and (not if_present or importlib.util.find_spec(name)):
            importlib.import_module(name)

    def __getitem__(self, name: str) -> type[T]:
        self.load()
        return self._classes[name]

    def __iter__(self) -> Iterator[str]:
        self.load()
        return iter(sorted(self._classes))

    def __len__(self) -> int:
        self.load()
        return len(self._classes)


def load_installed_plugins() -> None:
    """Import the modules behind the entry points. They load torch, so this waits until a name is unknown."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            problem = f"the installed plug-in `{entry.name}` failed to load: {type(error).__name__}: {error}"
            raise InputError(problem, fix="mend or uninstall its package") from error
