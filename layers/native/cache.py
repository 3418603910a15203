"""Keeping compiled kernels on disk.

Numba's own cache watches only the kernel's file, and runs whatever bytes it finds. This one is Numba's with another
store, in which an entry is used only if it is whole and was made from the present sources.
"""

import hashlib
import inspect
import pickle
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.serialize import dumps

DIGEST_BYTES = hashlib.sha256().digest_size
VERSIONS = f"{numba.__version__} {np.__version__}"
CONSTANTS = (int, float, str, tuple, np.generic, np.ndarray)
"""The global values that Numba writes into the machine code."""


@cache
def file_digest(function: FunctionType) -> bytes:
    """The digest of a function's source file. It is kept from the first call, so a later edit is not taken for the
    loaded code.
    """
    return hashlib.sha256(Path(inspect.getfile(function)).read_bytes()).digest()


def _list_names(code: CodeType) -> Iterator[str]:
    """The global and attribute names that some code uses, with those of its nested functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _list_names(constant)


def _collect_sources(function: FunctionType, seen: set[FunctionType]) -> Iterator[bytes]:
    """All that goes into a function's machine code: its file, the constants that it reads, and what it calls."""
    seen.add(function)
    yield file_digest(function)
    names = sorted(set(_list_names(function.__code__)))
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType)]
    for value in [*values, *(vars(module).get(name) for module in modules for name in names)]:
        if isinstance(value, CONSTANTS):
            yield pickle.dumps(value)
        elif isinstance(value, Dispatcher) and value.py_func not in seen:
            yield from _collect_sources(value.py_func, seen)


class _CheckedStore:
    """Stores a kernel in one file for each signature and processor, which starts with a digest of its sources and
    content.
    """

    def __init__(self, stem: Path, function: FunctionType, compiler: FunctionType) -> None:
        self.stem = stem
        self.function = function
        self.compiler = compiler

    def _path(self, key: object) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _digest(self, key: object, content: bytes) -> bytes:
        sources = [VERSIONS.encode(), file_digest(self.compiler), *_collect_sources(self.function, set())]
        return hashlib.sha256(b"".join([*sources, repr(key).encode(), content])).digest()

    def load(self, key: object) -> Any:
        """The kernel that is stored under `key`, or `None` if it is missing, damaged or out of date."""
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:DIGEST_BYTES] == self._digest(key, stored[DIGEST_BYTES:]):
                return pickle.loads(stored[DIGEST_BYTES:])
        return None

    def save(self, key: object, compiled: object) -> None:
        """Store a compiled kernel. A write that is cut short, or that meets another process's, fails the check in
        `load`.
        """
        content = dumps(compiled)
        self._path(key).write_bytes(self._digest(key, content) + content)


class KernelCache(FunctionCache):
    """Numba's cache with a checked store. If that is stale, damaged or read-only, the only cost is compiling again."""

    _cache_file: Any

    def __init__(self, function: Any, compiler: Any) -> None:
        """`compiler` is the function that chose the options with which `function` is compiled."""
        super().__init__(function)
        file_digest(function)
        file_digest(compiler)
        self._cache_file = _CheckedStore(Path(self.cache_path, self._impl.filename_base), function, compiler)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
