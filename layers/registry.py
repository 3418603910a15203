"""Every layer kind, by its `type`.

A built-in family is a folder of `layers/kinds`: its `spec.py` is found here, and its `engines.py` by the
runtime. Any other module adds a kind by defining a `Layer` subclass with `kind=`.
"""

import importlib
import pkgutil
from functools import cache
from typing import TYPE_CHECKING

from layers.errors import InputError

if TYPE_CHECKING:
    from layers.base import Layer

FAMILIES = "layers.kinds"
ENTRY_POINTS = "stackfit.layers"

_kinds: dict[str, type["Layer"]] = {}


def register(layer: type["Layer"]) -> None:
    if not is_built_in(layer):
        _import_specs()
    built_in = filter(is_built_in, _kinds.values())
    if any(layer.type_name in (kind.type_name, *kind.shorthands()) for kind in built_in):
        raise InputError(
            f"the layer type `{layer.type_name}` is built in", fix="give your layer another `kind=`"
        )
    _kinds[layer.type_name] = layer


def kinds() -> dict[str, type["Layer"]]:
    _import_specs()
    return dict(sorted(_kinds.items()))


def load_installed_plugins() -> None:
    """Import the modules behind the entry points. They load torch, so this waits until a type is unknown."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            problem = f"the installed plug-in `{entry.name}` failed to load: {type(error).__name__}: {error}"
            raise InputError(problem, fix="mend or uninstall its package") from error


def is_built_in(layer: type["Layer"]) -> bool:
    return layer.__module__.startswith(f"{FAMILIES}.")


@cache
def _import_specs() -> None:
    for family in pkgutil.iter_modules(importlib.import_module(FAMILIES).__path__):
        importlib.import_module(f"{FAMILIES}.{family.name}.spec")
