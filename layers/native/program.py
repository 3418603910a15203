"""A network's forward and backward passes for one batch size, as two lists of kernels on buffers made once."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from layers.base import CostlyLayer, Layer
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input
from layers.native.compiler import Array
from layers.native.recorder import Instruction, NativeKind, Recorder, Slot, find_native_kind
from layers.passes.pipeline import fused
from layers.runtime.engines import choose
from layers.runtime.operation import Operation
from layers.shapes import fixed

if TYPE_CHECKING:
    from layers.runtime.network import Network


def find_differentiated(network: "Network", graph: Graph) -> set[str]:
    """The names of the layers that need a backward pass: those with trainable weights, and all that follow one."""
    found: set[str] = set()
    for node in graph:
        if found.intersection(node.sources) or any(
            each.requires_grad for each in network.weights(node.name).values()
        ):
            found.add(node.name)
    return found


def find_objection(network: "Network", graph: Graph) -> str | None:
    """The reason why a graph cannot run as a native program, or `None` if it can."""
    if network.device.type != "cpu" or network.dtype != torch.float32:
        return "computes only in float32 on a CPU"
    trained = find_differentiated(network, graph)
    for node in graph:
        kind = find_native_kind(node, is_differentiated=node.name in trained)
        is_plain = bool(node.sources) and not isinstance(node.layer, CostlyLayer)
        if (
            isinstance(kind, str)
            and not isinstance(node.layer, Input)
            and (node.name in trained or not is_plain)
        ):
            return f"declines {node}: it {kind}"
        if node.timeline is not None:
            return f"declines {node}: it takes no sequences of varying length"
    return None


class NativeProgram:
    """A graph's forward and backward passes for one batch size, as lists of kernels on fixed buffers.

    Fill `inputs`, run `forwards`, fill the gradients of `outputs`, and run `backwards`. The program works on the
    network's own tensors, so those must not be replaced or moved while it is in use.
    """

    def __init__(self, network: "Network", graph: Graph, rows: int, gradients: Mapping[str, Tensor]) -> None:
        """The backward pass overwrites `gradients`, which has a tensor for each trainable weight, as `LAYER.TENSOR`."""
        self.network, self.rows, self.gradients = network, rows, gradients
        self.inputs: dict[str, Array] = {}
        self.forwards: list[Instruction] = []
        self.backwards: list[Instruction] = []
        graph = fused(graph)
        self._slots: dict[str, Slot] = {}
        self._uses_left = Counter(graph.outputs.values())
        for node in graph:
            self._uses_left.update([*node.sources, *self._weight_keys(node).values()])
        for node in graph:
            self._slots[node.name] = (
                self._add_input(node) if isinstance(node.layer, Input) else self._record(node)
            )
        self.outputs = {}
        for name, source in graph.outputs.items():
            self.outputs[name], summing = self._use(source)
            self.backwards[:0] = summing

    def _add_input(self, node: Node) -> Slot:
        dtype = np.int64 if getattr(node.layer, "levels", None) else np.float32
        self.inputs[node.name] = np.zeros((self.rows, *fixed(node.shape)), dtype)
        return Slot(self.inputs[node.name])

    def _weight_keys(self, node: Node) -> dict[str, str]:
        """The slot's key for each of a layer's tensors. It holds a null character, so it is no layer's name."""
        return {name: f"{node.owner.name}\0{name}" for name in node.params}

    def _use(self, key: str) -> tuple[Slot, list[Instruction]]:
        """The slot for one use of a value, and the instructions that add this use's gradient to the value's.

        The backward pass reaches the last use first, so that one writes the gradient directly and needs none.
        """
        self._uses_left[key] -= 1
        slot = self._slots[key]
        if slot.gradient is None or not self._uses_left[key]:
            return slot, []
        own = np.zeros_like(slot.gradient)
        return Slot(slot.value, own), [(np.add, (slot.gradient, own, slot.gradient))]

    def _record(self, node: Node) -> Slot:
        keys = self._weight_keys(node)
        for name, tensor in self.network.weights(node.name).items():
            gradient = self.gradients[f"{node.owner.name}.{name}"].numpy() if tensor.requires_grad else None
            self._slots.setdefault(keys[name], Slot(tensor.detach().numpy(), gradient))
        inputs = [self._use(source) for source in node.sources]
        weights = {name: self._use(key) for name, key in keys.items()}
        uses = [*inputs, *weights.values()]
        recorder = Recorder(node.layer, node, self.rows, any(slot.gradient is not None for slot, _ in uses))
        kind = find_native_kind(node, is_differentiated=recorder.is_differentiated)
        record = kind.record if isinstance(kind, NativeKind) else self._record_with_torch
        y = record(
            recorder, *(slot for slot, _ in inputs), **{name: slot for name, (slot, _) in weights.items()}
        )
        self.forwards += recorder.forwards
        self.backwards[:0] = [*recorder.backwards, *(each for _, summing in uses for each in summing)]
        return y if recorder.is_differentiated else Slot(y.value)

    def _record_with_torch(self, recorder: Recorder[Layer], *inputs: Slot, **_: Slot) -> Slot:
        """Record a layer as a call of its torch kernel. This suits layers that come before all the trained ones."""
        y, tensors = recorder.output()[0], [torch.from_numpy(x.value) for x in inputs]
        calls = [self.network.call(node) for node in (recorder.node, *recorder.node.fused)]
        operations = [
            Operation(call, choose(call), self.network.make_weights_getter(call.node), ()) for call in calls
        ]

        def run_all() -> None:
            values = tensors
            for operation in operations:
                values = [operation(values, {}, self.rows)]
            y[...] = values[0].numpy()

        recorder.forward(run_all)
        return Slot(y)
