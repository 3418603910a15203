"""Operators that stand in for torch's own while a network is traced.

To find the shape of a recurrent operator's result, `torch.export` unrolls it, which fixes the number of steps. A
stand-in declares that shape, and gives way to the real operator before the program is saved.
"""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from torch.export import ExportedProgram

_originals: dict[object, Callable[..., Any]] = {}


@cache
def stand_in(name: str, overload: str, schema: str, empty_results: Callable[..., Any]) -> Callable[..., Any]:
    """Define a placeholder operator that replaces `torch.ops.aten.NAME.OVERLOAD` during tracing.

    `empty_results` takes the operator's arguments, and returns empty tensors in the shapes of its results.
    """
    torch.library.define(f"stackfit::{name}", schema)
    torch.library.register_fake(f"stackfit::{name}", empty_results)
    operator: Callable[..., Any] = getattr(torch.ops.stackfit, name).default
    _originals[operator] = getattr(getattr(torch.ops.aten, name), overload)
    return operator


def restore_originals(program: "ExportedProgram") -> None:
    for node in program.graph.nodes:
        node.target = _originals.get(node.target, node.target)
    program.graph_module.recompile()
