"""Registries of layer kinds, tasks and other extensible classes.

Built-in classes are found by searching their folders. A plug-in's classes register when it is imported.
"""

import importlib
import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from layers.errors import InputError, suggestion

T = TypeVar("T")

ENTRY_POINTS = "stackfit.layers"
ROOT = Path(__file__).parents[1]
OWN_PACKAGES = ("layers.", "trainer.")


class Registry(Mapping[str, type[T]]):
    """A mapping from names to classes. The built-in classes are imported from the files that match `patterns`, which
    are relative to the project's root.
    """

    def __init__(self, noun: str, *patterns: str, allows_namesakes: bool = False) -> None:
        """With `allows_namesakes`, a plug-in's class may have the name of a built-in one, and then hides it."""
        self.noun = noun
        self.allows_namesakes = allows_namesakes
        self._built_in: dict[str, type[T]] = {}
        self.patterns = patterns
        self._classes: dict[str, type[T]] = {}
        self._has_searched = False

    def load(self) -> None:
        """Import the built-in classes, once."""
        if self._has_searched:
            return
        self._has_searched = True
        for pattern in self.patterns:
            for path in sorted(ROOT.glob(pattern)):
                importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))

    def add(self, name: str, capability: type[T]) -> None:
        if self.is_built_in(capability):
            self._built_in[name] = capability
        elif name in self.built_in and not self.allows_namesakes:
            raise InputError(f"the {self.noun} `{name}` is built in", fix="give yours another name")
        self._classes[name] = capability

    @property
    def built_in(self) -> Mapping[str, type[T]]:
        """The built-in classes by name, also those that a plug-in hides."""
        self.load()
        return self._built_in

    def is_built_in(self, capability: type) -> bool:
        return capability.__module__.startswith(OWN_PACKAGES)

    def called(self, name: str) -> type[T]:
        if name not in self:
            load_installed_plugins()
        if name not in self:
            raise InputError(f"unknown {self.noun} `{name}`", fix=suggestion(name, self))
        return self[name]

    def by_precedence(self) -> list[type[T]]:
        """List the classes in the order in which to try them: plug-ins first, and subclasses before their bases."""
        return sorted(self.values(), key=lambda each: (self.is_built_in(each), -len(each.__mro__)))

    def import_beside(self, capability: type, module: str, *, if_present: bool = False) -> None:
        """Import the file `module` from the folder of a built-in capability, such as the part that needs torch."""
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
    """Import the plug-ins that packages declare as entry points.

    Call this only for an unknown name: they load torch.
    """
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            problem = f"the installed plug-in `{entry.name}` failed to load: {type(error).__name__}: {error}"
            raise InputError(problem, fix="mend or uninstall its package") from error
