"""The interface for a layer kind's native kernels: a function records its forward and backward passes as calls on fixed
buffers.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from layers.base import KINDS, Layer
from layers.graph import Node
from layers.native.compiler import Array, compile_for
from layers.runtime.engines import L_co
from layers.shapes import fixed

Instruction = tuple[Callable[..., Any], tuple[Any, ...]]


class Slot(NamedTuple):
    """A tensor of a native program, with a buffer for its gradient if the backward pass needs that."""

    value: Array
    gradient: Array | None = None

    def reshape(self, *shape: int) -> "Slot":
        return Slot(
            self.value.reshape(shape), None if self.gradient is None else self.gradient.reshape(shape)
        )

    def gradient_or_scratch(self) -> Array:
        """The gradient's buffer, or a throwaway one for a kernel that always writes a gradient."""
        return np.empty_like(self.value) if self.gradient is None else self.gradient


@dataclass
class Recorder(Generic[L_co]):
    """Collects the instructions of one layer's forward and backward passes, for batches of `rows` samples."""

    layer: L_co
    node: Node
    rows: int
    is_differentiated: bool
    """Whether any input or weight needs a gradient. If none does, the backward pass is dropped."""
    forwards: list[Instruction] = field(default_factory=list)
    backwards: list[Instruction] = field(default_factory=list)

    def buffer(self, *shape: int) -> Array:
        return np.zeros(shape, np.float32)

    def output(self) -> tuple[Array, Array]:
        """Make buffers for the layer's output and for its gradient. The backward pass may overwrite the gradient."""
        shape = self.rows, *fixed(self.node.shape)
        return self.buffer(*shape), self.buffer(*shape)

    def forward(self, function: Callable[..., Any], *arguments: object) -> None:
        """Add the call `function(*arguments)` to the forward pass."""
        compile_for(function, *arguments)
        self.forwards.append((function, arguments))

    def backward(self, function: Callable[..., Any], *arguments: object) -> None:
        """Add the call `function(*arguments)` to the layer's backward pass, which runs in the order of recording."""
        if self.is_differentiated:
            compile_for(function, *arguments)
            self.backwards.append((function, arguments))


Record = Callable[..., Slot]
"""A function that records a layer. It takes the `Recorder`, a `Slot` for each input, then one for each stored tensor
by name.
"""
R = TypeVar("R", bound=Record)


class NativeKind(NamedTuple):
    record: Record
    declines: Callable[[Node], str | None] | None
    has_backward: bool


_native_kinds: dict[type[Layer], NativeKind] = {}


def register(kind: type[Layer], entry: NativeKind) -> None:
    _native_kinds[kind] = entry


def find_native_kind(node: Node, *, is_differentiated: bool) -> NativeKind | str:
    """A layer's native kernels, or the reason that it has none. A subclass of a kind does not inherit them."""
    KINDS.import_beside(type(node.layer), "native", if_present=True)
    if any(None in shape for shape in (node.shape, *node.input_shapes)):
        return "takes no sequences of varying length"
    if (entry := _native_kinds.get(type(node.layer))) is None or (
        is_differentiated and not entry.has_backward
    ):
        return "has no kernel for this kind of layer"
    return (entry.declines and entry.declines(node)) or entry


def run(instructions: list[Instruction]) -> None:
    for function, arguments in instructions:
        function(*arguments)
