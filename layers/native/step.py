"""The loss and the gradient of a whole batch, from one program and with no autograd."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from layers.graph import Graph
from layers.kinds.boundary.spec import Scored, scored_layers
from layers.native.losses import LossBuffers, find_loss_recorder
from layers.native.program import NativeProgram, find_objection
from layers.native.recorder import Recorder, run
from layers.runtime.batch import Batch
from layers.runtime.heads import find_trained_outputs
from layers.runtime.network import Network


def prune_to_trained(graph: Graph) -> Graph:
    """The part of a graph that the outputs with a target depend on."""
    outputs = {
        name: source for name, source in graph.outputs.items() if isinstance(graph[source].layer, Scored)
    }
    return replace(graph, outputs=outputs).pruned()


def find_objection_to_steps(network: Network) -> str | None:
    """The reason why a network's training steps cannot be native ones, or `None` if they can."""
    if reason := find_objection(network, prune_to_trained(network.graph)):
        return reason
    without = [
        name for name, layer in scored_layers(network.graph).items() if find_loss_recorder(layer.task) is None
    ]
    return f"has no kernel for the loss of `{without[0]}`" if without else None


class NativeStep:
    """Computes the loss and the gradients of batches that have the size of `example`.

    Make it once the network is precomputed, and call it in training mode.
    """

    def __init__(self, network: Network, example: Batch, gradients: Mapping[str, Tensor]) -> None:
        program = NativeProgram(network, prune_to_trained(network.graph), example.size, gradients)
        self._inputs, self._total = program.inputs, np.zeros(1)
        self._losses: dict[str, LossBuffers] = {}
        self._instructions = list(program.forwards)
        for name, output in find_trained_outputs(network).items():
            y = program.outputs[output.name].reshape(example.size, output.layer.members, -1)
            target, shares = np.zeros_like(example.targets[name].numpy()), np.zeros(example.size, np.float32)
            self._losses[name] = LossBuffers(y.value, y.gradient_or_scratch(), target, shares, self._total)
            recorder = Recorder(output.layer, output.node, example.size, is_differentiated=True)
            record = find_loss_recorder(output.layer.task)
            assert record is not None
            record(recorder, output.objective, self._losses[name])
            self._instructions += recorder.forwards
        self._instructions += program.backwards

    def __call__(self, batch: Batch, factors: Mapping[str, float]) -> float:
        """Give the sum of each target's losses times its factor, and write the gradients of that sum into
        `gradients`.
        """
        for name, buffer in self._inputs.items():
            buffer[...] = batch.inputs[name].numpy()
        for name, buffers in self._losses.items():
            buffers.target[...] = batch.targets[name].numpy()
            weights = batch.target_weights.get(name)
            buffers.shares[...] = factors[name] if weights is None else factors[name] * weights.numpy()
        self._total[0] = 0
        run(self._instructions)
        return float(self._total[0])
