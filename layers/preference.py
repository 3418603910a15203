"""The names of the engines, and the ordered lists by which a layer is given one."""

from collections.abc import Sequence
from typing import Literal, get_args

from layers.errors import InputError, listing

EngineName = Literal["reference", "torch", "tuned", "native", "cudnn"]
ENGINES: tuple[str, ...] = get_args(EngineName)
AUTO: tuple[EngineName, ...] = ("cudnn", "tuned", "torch")


def preference(engine: str | Sequence[str]) -> tuple[str, ...]:
    """Expand a choice of engine into the ordered list of engines to try.

    >>> preference("reference"), preference(["tuned"])
    (('reference', 'torch'), ('tuned',))
    """
    if engine == "auto":
        return AUTO
    fallbacks = ["tuned", "torch"] if engine == "native" else ["torch"]
    names = tuple(dict.fromkeys([engine, *fallbacks] if isinstance(engine, str) else engine))
    if not names or set(names) - set(ENGINES):
        raise InputError(f"unknown engine {engine!r}", fix=f"use `auto`, or any of {listing(ENGINES)}")
    return names


def allows_rewriting(prefer: Sequence[str]) -> bool:
    """Whether rewrite passes may change a layer, which needs `tuned` before `torch` and `reference` in `prefer`."""
    return next((name for name in prefer if name not in ("cudnn", "native")), None) == "tuned"
