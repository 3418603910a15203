"""Lightning imports torchmetrics, which imports transformers for a text metric. That would slow every start."""

import importlib
import sys
from types import ModuleType
from typing import Any

DEFERRED = "transformers"


class _Deferred:
    """Stands for a class of that library, which is imported when one of the class's attributes is first read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(getattr(importlib.import_module(DEFERRED), self._name), attribute)


def import_torchmetrics() -> None:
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
