"""Engines: the registered ways to run each kind of layer, and the choice among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from layers.base import KINDS, Layer
from layers.environment import Environment, Mode
from layers.errors import InputError
from layers.graph import Node
from layers.preference import EngineName
from layers.runtime.batch import Steps

L_co = TypeVar("L_co", bound=Layer, covariant=True)
T = TypeVar("T")

Backward = Callable[[Tensor], tuple[Tensor | None, ...]]
"""A backward pass: it takes the gradient of the output, and gives the gradient of each argument."""
Forward = Callable[..., tuple[Tensor, Backward]]


@dataclass(frozen=True)
class Call(Generic[L_co]):
    """What an engine is told about the layer that it runs."""

    layer: L_co
    node: Node
    environment: Environment
    device: torch.device
    dtype: torch.dtype
    home: torch.device
    """The network's device. It differs from `device` only for the reference engine, which runs on the CPU."""
    module: nn.Module | None = None
    """The torch module that holds the layer's tensors. A layer that brings its own module finds it here."""
    steps: Steps | None = None
    """The lengths of the input, for a layer that spans a ragged time axis."""
    input_steps: Sequence[Steps | None] = ()
    """The lengths of each input, for a layer that reads separate sequences. `steps` are those of the first."""
    constants: dict[object, Any] = field(default_factory=dict)

    @property
    def training(self) -> bool:
        return self.environment.mode is Mode.TRAINING

    @property
    def updating(self) -> bool:
        """Whether the layer may update its running statistics in this call: it is training, and is not frozen."""
        return self.training and not self.node.frozen

    @property
    def carried(self) -> dict[str, Tensor] | None:
        """Where the layer keeps its state while a sequence is written step by step. `None` at any other time."""
        if self.steps is None or self.steps.carried is None:
            return None
        return self.steps.carried.setdefault(self.node.name, {})

    def fill_gaps(self, x: Tensor, value: float = 0.0) -> Tensor:
        """Put `value` into the padding of `x`, which is `(batch, time, features)`."""
        return (
            x
            if self.steps is None or self.steps.is_full
            else torch.where(self.steps.mask[..., None], x, value)
        )

    def once(self, make: Callable[["Call[L_co]"], T]) -> T:
        """Give `make(self)`, computing it only at the layer's first call."""
        if make not in self.constants:
            with torch.inference_mode(False):  # or it could not be used in training afterwards
                self.constants[make] = make(self)
        made: T = self.constants[make]
        return made


Kernel = Callable[..., Tensor]
"""A function that runs a layer. It takes the `Call`, then each input, then the stored tensors by name."""
Objection = Callable[[Call[Any]], str | None]
K = TypeVar("K", bound=Kernel)

_kernels: dict[tuple[type[Layer], str], tuple[Kernel, Objection | None]] = {}


def engine(kind: type[Layer], *names: EngineName, declines: Objection | None = None) -> Callable[[K], K]:
    """Register a kernel. `declines` gives a reason, when the network is built, if it cannot run a layer."""

    def register(kernel: K) -> K:
        _kernels.update({(kind, name): (kernel, declines) for name in names})
        return kernel

    return register


def takes_packed(kernel: K) -> K:
    """Mark a kernel that spans time, and yet takes and gives ragged tensors packed."""
    vars(kernel)["takes_packed"] = True
    return kernel


@dataclass(frozen=True)
class Choice:
    """The engine that runs a layer, with its kernel."""

    engine: str
    kernel: Kernel
    declined: dict[str, str]
    """The engines that were preferred but could not run the layer, each with its reason."""


def choose(call: Call[Layer]) -> Choice:
    """Choose the first of a layer's preferred engines that accepts it. Raise `InputError` if none does."""
    KINDS.import_beside(type(call.layer), "engines")
    declined: dict[str, str] = {}
    for name in call.node.prefer:
        offer = _ask_for_kernel(name, call)
        if not isinstance(offer, str):
            return Choice(name, offer, declined)
        declined[name] = offer
    reasons = "; ".join(f"{name} {reason}" for name, reason in declined.items())
    raise InputError(
        f"{call.node}: no engine can run it: {reasons}", fix="add `torch` to its engines", key=call.node.key
    )


def _ask_for_kernel(name: str, call: Call[Layer]) -> Kernel | str:
    """The engine's kernel for this layer, or its reason for having none."""
    if name == "cudnn" and call.device.type != "cuda":
        return "needs a CUDA device"
    if name == "cudnn" and not (torch.backends.cudnn.is_available() and torch.backends.cudnn.enabled):
        return "is missing from this torch, or switched off"
    if name == "native" and (call.device.type != "cpu" or call.dtype != torch.float32):
        return "computes only in float32 on a CPU"
    if name == "native":  # only now, since Numba takes half a second to import
        KINDS.import_beside(type(call.layer), "native", if_present=True)
    # Where `tuned` has nothing faster, it runs the stock kernel on the rewritten graph.
    for kind in type(call.layer).__mro__:
        for provider in (name, "torch") if name == "tuned" else (name,):
            if (kind, provider) in _kernels:
                kernel, declines = _kernels[kind, provider]
                return (declines and declines(call)) or kernel
    return "has no kernel for this kind of layer"


class _Explicit(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, forward: Forward, *tensors: Tensor) -> Tensor:
        y, context.run_backward = forward(*tensors)
        return y.detach()  # a view made in here could not be changed in place later

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.run_backward(dy)


def with_backward(forward: Forward, *tensors: Tensor) -> Tensor:
    """Call `forward(*tensors)`, which returns its output and its own backward pass."""
    y: Tensor = _Explicit.apply(forward, *tensors)
    return y
