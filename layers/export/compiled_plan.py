"""Inferring through ONNX Runtime, for a small network whose time goes into calling its layers one by one."""

from contextlib import suppress

import torch
from torch import Tensor

from layers.base import KINDS, CostlyLayer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.export.onnx_layers import Value, write_layers
from layers.export.onnx_model import onnx_model
from layers.export.onnx_session import open_session
from layers.kinds.boundary.spec import Input
from layers.kinds.module.spec import OwnModule
from layers.passes.pipeline import optimized
from layers.preference import AUTO
from layers.runtime.batch import Batch, Steps
from layers.runtime.network import Network
from layers.runtime.plan import Observer, Plan
from layers.shapes import fixed

MOST_WEIGHTS = 2_000_000
MOST_SAMPLES = 64
"""A larger batch stays with torch, which has several threads for it."""


class CompiledPlan(Plan):
    """A plan for inferring that holds a copy of the weights, as they were when it was made."""

    def __init__(self, network: Network) -> None:
        super().__init__(network, optimized(network.graph, training=False, on_cpu=True))
        graph, inputs, self._types = OnnxBuilder(), {}, {}
        for node in network.graph.pruned():
            if isinstance(node.layer, Input):
                self._types[node.name] = dtype = "int64" if node.layer.levels else "float32"
                inputs[node.name] = Value(graph.input(node.name, dtype, ["batch", *fixed(node.shape)]))
        values = write_layers(graph, network, inputs, list(network.graph.outputs))
        self._fed = {name: value.name for name, value in inputs.items()}
        self._fetched = {name: graph.claim(f"{name}/output") for name in values}
        for name, value in values.items():
            shape = network.graph[network.graph.outputs[name]].shape
            graph.output(self._fetched[name], value.name, "float32", ["batch", *fixed(shape)])
        self._session = open_session(onnx_model(graph).SerializeToString())

    def run_with_steps(
        self, batch: Batch, observe: Observer | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Steps]]:
        if observe is not None or torch.is_grad_enabled() or batch.size > MOST_SAMPLES:
            return super().run_with_steps(batch, observe)
        feed = {fed: batch.inputs[name].numpy().astype(self._types[name]) for name, fed in self._fed.items()}
        found = self._session.run(list(self._fetched.values()), feed)
        return dict(zip(self._fetched, map(torch.from_numpy, found), strict=True)), {}


def compile_if_small(network: Network) -> None:
    """Let a network infer small batches through ONNX Runtime, if that suits it. Its weights must not change afterwards.

    It suits a small float32 network on a CPU, of built-in layers on their default engines, with no varying lengths.
    """
    nodes = network.graph.pruned()
    is_plain = all(
        node.timeline is None
        and node.prefer == AUTO
        and KINDS.is_built_in(type(node.layer))
        and not isinstance(node.layer, CostlyLayer | OwnModule)
        for node in nodes
    )
    is_small = sum(node.parameter_count for node in nodes.owners) <= MOST_WEIGHTS
    if is_plain and is_small and network.device.type == "cpu" and network.dtype == torch.float32:
        with suppress(InputError):  # a layer has no ONNX form
            network.infer_by(CompiledPlan(network))
