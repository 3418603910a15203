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

_kinds: dict[str, type["Layer"]] = {}


def register(layer: type["Layer"]) -> None:
    if not is_built_in(layer):
        _import_specs()
    known = _kinds.get(layer.kind)
    if known is not None and is_built_in(known):
        raise InputError(f"the layer type `{layer.kind}` is built in", fix="give your layer another `kind=`")
    _kinds[layer.kind] = layer


def kinds() -> dict[str, type["Layer"]]:
    _import_specs()
    return dict(sorted(_kinds.items()))


def is_built_in(layer: type["Layer"]) -> bool:
    return layer.__module__.startswith(f"{FAMILIES}.")


@cache
def _import_specs() -> None:
    for family in pkgutil.iter_modules(importlib.import_module(FAMILIES).__path__):
        importlib.import_module(f"{FAMILIES}.{family.name}.spec")
