"""Importing torchmetrics, as Lightning does, without the slow import of transformers that its text metrics cause."""

import importlib
import sys
from types import ModuleType
from typing import Any

DEFERRED = "transformers"


class _Deferred:
    """Stands for a class of transformers, which is imported when one of the class's attributes is first read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(getattr(importlib.import_module(DEFERRED), self._name), attribute)


def import_torchmetrics() -> None:
    """Import torchmetrics with a stand-in for transformers. Call it before Lightning is imported."""
    if DEFERRED in sys.modules or "torchmetrics" in sys.modules:
        return
    sys.modules[DEFERRED] = stand_in = ModuleType(DEFERRED)
    vars(stand_in).update({name: _Deferred(name) for name in ("AutoModel", "AutoTokenizer")})
    try:
        importlib.import_module("torchmetrics")
    except ImportError:  # a later torchmetrics wants other names, and will get the real library
        pass
    finally:
        del sys.modules[DEFERRED]
