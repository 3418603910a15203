"""Checks a graph's outputs and gradients on its chosen engines against those on the reference engine."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input
from layers.runtime.batch import Batch, Steps
from layers.runtime.network import Network
from layers.runtime.precision import true_float32

TOLERANCE = 1e-3
"""The largest relative error that counts as agreement. Rounding in float32 stays well below it, and a fault far
above.
"""
LENGTHS = (5, 1, 7, 3)


@dataclass(frozen=True)
class Comparison:
    """How far one layer, or a whole network, is from the reference engine, as relative errors."""

    name: str
    engine: str
    value_error: float
    gradient_error: float

    @property
    def agrees(self) -> bool:
        return self.value_error <= TOLERANCE and self.gradient_error <= TOLERANCE


def compare_layers(graph: Graph, dtype: torch.dtype, device: torch.device) -> Iterator[Comparison]:
    """Compare each layer that has a reference kernel alone, so that a fault is not blamed on the layers after it."""
    for node in graph.pruned():
        if not isinstance(node.layer, Input):
            network = Network(_isolate(graph, node), dtype, device)
            expected = _copy_to_reference(network)
            if expected.engines[node.name].engine == "reference":
                yield Comparison(
                    node.name, network.engines[node.name].engine, *_measure_errors(network, expected)
                )


def compare_whole(graph: Graph, device: torch.device) -> Comparison:
    """Compare the whole network with the reference, which also tests the passes that rewrite its graph.

    It runs in float64, so that rounding errors do not change the sign at a ReLU or the choice of a maximum.
    """
    network = Network(graph, torch.float64, device)
    return Comparison("whole network", "", *_measure_errors(network, _copy_to_reference(network)))


def compare_program(graph: Graph) -> Comparison | None:
    """Compare a native program of the whole graph with the reference, or give `None` if there can be no program.

    This also tests the program's fusing of layers and its sums of gradients.
    """
    from layers.native.program import NativeProgram, find_objection
    from layers.native.recorder import run

    network, graph = Network(graph, torch.float32), graph.pruned()
    if find_objection(network, graph):
        return None
    expected = _copy_to_reference(network)
    with (
        torch.random.fork_rng(devices=[]),
        scoped_mode(network, Mode.TRAINING),
        scoped_mode(expected, Mode.TRAINING),
    ):
        _nudge(network)
        expected.restore(network.snapshot())
        batch, weights = draw_batch(network, positive=True), _collect_trainable(network, graph)
        gradients = {name: torch.zeros_like(tensor) for name, tensor in weights.items()}
        program = NativeProgram(network, graph, batch.size, gradients)
        for name, buffer in program.inputs.items():
            buffer[...] = batch.inputs[name].detach().numpy()
        torch.manual_seed(1)
        run(program.forwards)
        torch.manual_seed(1)
        wanted, total = expected.run(batch), torch.zeros((), requires_grad=True)
        for name, y in program.outputs.items():
            mix = torch.randn(wanted[name].shape)
            y.gradient_or_scratch()[...] = mix.numpy()
            total = total + (wanted[name] * mix).sum()
        values = [torch.tensor(y.value) for y in program.outputs.values()]
        run(program.backwards)
    leaves = list(_collect_trainable(expected, graph).values())
    wanted_gradients = torch.autograd.grad(total, leaves, materialize_grads=True) if leaves else ()
    value_error = _measure_relative_error(
        [*values, *network.buffers()], [*wanted.values(), *expected.buffers()]
    )
    return Comparison(
        "whole step",
        "native",
        value_error,
        _measure_relative_error([*gradients.values()], [*wanted_gradients]),
    )


def _collect_trainable(network: Network, graph: Graph) -> dict[str, Tensor]:
    weights = {
        f"{node.name}.{name}": each
        for node in graph.owners
        for name, each in network.weights(node.name).items()
    }
    return {name: tensor for name, tensor in weights.items() if tensor.requires_grad}


def _nudge(network: Network) -> None:
    """Seed, and move every weight a little, since scales of 1 and offsets of 0 would hide faults."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.1 * parameter.abs().mean().clamp(min=0.01) * torch.randn_like(parameter))


def _isolate(graph: Graph, node: Node) -> Graph:
    """A graph of only `node`, with an input in the place of each of its sources."""

    def as_input(source: Node) -> Node:
        layer = source.layer if isinstance(source.layer, Input) else Input(shape=list(source.shape))
        return Node(source.name, layer, (), (), source.shape, source.timeline)

    inputs = [as_input(graph[name]) for name in dict.fromkeys(node.sources)]
    return Graph((*inputs, replace(node, shares=None)), {node.name: node.name})


def _copy_to_reference(network: Network) -> Network:
    """A float64 network of the same graph that uses the reference engine wherever it can."""
    nodes = tuple(replace(node, prefer=("reference", "torch")) for node in network.graph)
    return Network(replace(network.graph, nodes=nodes), torch.float64, network.device)


def _measure_errors(network: Network, expected: Network) -> tuple[float, float]:
    """The largest errors of `network` against `expected`, in values and in gradients.

    They are taken over two training batches, which also move the running statistics, and one inferring batch.
    """
    value_errors, gradient_errors = [], []
    with torch.random.fork_rng(devices=[]), true_float32():
        _nudge(network)
        for seed, mode in enumerate((Mode.TRAINING, Mode.TRAINING, Mode.INFERRING)):
            for positive in (False, True):  # negative inputs are outside some layers' domain
                expected.restore(network.snapshot())
                wanted_values, wanted_gradients = _trace(expected, mode, seed, positive)
                if all(value.isfinite().all() for value in wanted_values):
                    break
            values, gradients = _trace(network, mode, seed, positive)
            value_errors.append(_measure_relative_error(values, wanted_values))
            gradient_errors.append(_measure_relative_error(gradients, wanted_gradients))
    return max(value_errors), max(gradient_errors)


def _trace(network: Network, mode: Mode, seed: int, positive: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The outputs and stored tensors after one random batch, and the gradients of a random mix of the outputs."""
    torch.manual_seed(seed)
    batch = draw_batch(network, positive)
    with scoped_mode(network, mode):
        outputs = list(network.run(batch).values())
    torch.manual_seed(seed + 100)
    total = sum(((y * torch.randn(y.shape).to(y)).sum() for y in outputs), torch.zeros(()))
    leaves = [tensor for tensor in (*batch.inputs.values(), *network.parameters()) if tensor.requires_grad]
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True) if total.requires_grad else ()
    return [*outputs, *network.buffers()], list(gradients)


def draw_batch(network: Network, positive: bool = False) -> Batch:
    """Draw a batch of inputs, in float32 on the host, so that one seed gives every network of a graph the same
    values.
    """
    inputs, steps = {}, {}
    for node in network.graph:
        if not isinstance(layer := node.layer, Input):
            continue
        shape = (sum(LENGTHS) if node.timeline else len(LENGTHS), *(size or 1 for size in node.shape))
        if layer.levels is not None:
            inputs[node.name] = (torch.rand(shape) * torch.tensor(layer.levels)).long().to(network.device)
        else:
            x = torch.rand(shape) + 0.1 if positive else torch.randn(shape)
            inputs[node.name] = x.to(network.device, network.dtype).requires_grad_()
        if node.timeline:
            steps[node.name] = Steps(torch.tensor(LENGTHS), network.device)
    return Batch(len(LENGTHS), inputs, steps)


def _measure_relative_error(found: list[Tensor], wanted: list[Tensor]) -> float:
    """The largest relative error among pairs of tensors. A tensor near zero is measured against the largest one, or
    1.
    """
    if [tensor.shape for tensor in found] != [tensor.shape for tensor in wanted]:
        return math.inf
    pairs = [(a.detach().double(), b.detach().double()) for a, b in zip(found, wanted, strict=True)]
    pairs = [(a[b.isfinite()], b[b.isfinite()]) for a, b in pairs]
    floor = max([1.0, *(float(b.norm()) for _, b in pairs)]) * 1e-2
    errors = [float((a - b).norm()) / (float(b.norm()) + floor) for a, b in pairs]
    return math.inf if any(map(math.isnan, errors)) else max(errors, default=0.0)
