"""A graph made ready to run: rewritten, given engines, and joined by copies where those differ."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from layers.errors import Mistakes
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input
from layers.kinds.copy.spec import Placement, Transfer
from layers.passes.copies import insert_copies
from layers.runtime.batch import Batch, Steps
from layers.runtime.diagnostics import make_inspector
from layers.runtime.engines import Choice, choose
from layers.runtime.operation import Operation

if TYPE_CHECKING:
    from layers.runtime.network import Network

Observer = Callable[[Node, Tensor], None]


class Plan:
    """A graph's layers in running order, each bound to its engine and its weights."""

    def __init__(self, network: "Network", graph: Graph) -> None:
        self.environment = network.environment
        self.dtype = network.dtype
        home = Placement(str(network.device), str(network.dtype).removeprefix("torch."))
        choices = _choose_engines(network, graph)
        placements = {name: _choose_placement(graph[name], choice, home) for name, choice in choices.items()}
        self.graph = insert_copies(graph, placements, home)
        self.inputs = [node for node in self.graph if isinstance(node.layer, Input)]
        self.operations = []
        for node in self.graph:
            if isinstance(node.layer, Input):
                continue
            placement = placements.get(node.name, home)
            call = replace(
                network.call(node),
                device=torch.device(placement.device),
                dtype=getattr(torch, placement.precision),
            )
            timelines = [self.graph[source].timeline for source in node.sources]
            choice = choices.get(node.name) or choose(call)
            self.operations.append(Operation(call, choice, network.make_weights_getter(node), timelines))
        last_reader = {source: node.name for node in self.graph for source in node.sources}
        self._spent: list[list[str]] = [
            [
                name
                for name in {*op.node.sources} - {*self.graph.outputs.values()}
                if last_reader[name] == op.node.name
            ]
            for op in self.operations
        ]
        """For each operation, the values that no later one reads, and that can be freed."""

    def run(self, batch: Batch, observe: Observer | None = None) -> dict[str, Tensor]:
        """Run a batch and give the outputs, with ragged ones packed. `observe` is shown the value of every layer."""
        return self.run_with_steps(batch, observe)[0]

    def run_with_steps(
        self, batch: Batch, observe: Observer | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Steps]]:
        """Run a batch, and give the outputs together with the lengths of each timeline that the layers met."""
        observe = observe or make_inspector(self.environment)
        values, timelines = {}, {}
        for node in self.inputs:
            x = batch.inputs[node.name]
            values[node.name] = x.long() if getattr(node.layer, "levels", None) else x.to(self.dtype)
            if node.timeline is not None:
                timelines[node.timeline] = batch.steps[node.name]
        for operation, spent in zip(self.operations, self._spent, strict=True):
            node = operation.node
            if node.name in batch.inputs and operation.is_fixed:
                values[node.name] = batch.inputs[node.name].to(self.dtype)
            else:
                sources = [values[source] for source in node.sources]
                values[node.name] = operation(sources, timelines, batch.size)
            if observe is not None and not isinstance(node.layer, Transfer):
                observe(node, values[node.name])
            for name in spent:
                del values[name]
        return {name: values[source] for name, source in self.graph.outputs.items()}, timelines


def _choose_engines(network: "Network", graph: Graph) -> dict[str, Choice]:
    mistakes, choices = Mistakes(), {}
    for node in graph:
        if not isinstance(node.layer, Input):
            with mistakes.gather():
                choices[node.name] = choose(network.call(node))
    mistakes.raise_any()
    return choices


def _choose_placement(node: Node, choice: Choice, home: Placement) -> Placement:
    """The device, precision and memory layout in which a layer's engine takes its tensors."""
    if choice.engine == "reference":
        return Placement("cpu", "float64")
    return home._replace(channels_last=node.channels_last)
