"""Writing sequences one token at a time, each from the network's values for the tokens before it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from layers.base import CarriesState
from layers.environment import Mode, scoped_mode
from layers.graph import Graph
from layers.kinds.boundary.spec import Input
from layers.runtime.batch import Batch, Carried, Steps
from layers.runtime.network import Network


class Continuations(NamedTuple):
    """The sequences to go on with. A sequence may be dropped, or continued in several ways."""

    rows: Tensor
    """For each, the row of the sequence that it continues."""
    codes: Tensor
    """For each, the token that is added."""


Choose = Callable[[Tensor], Continuations]
"""A function that picks the next tokens from the network's values at each sequence's last step, `(rows, width)`."""


class Given(NamedTuple):
    """The output of a layer that does not depend on what is written, with a row for each sequence."""

    values: Tensor
    steps: Steps | None = None
    """Its lengths, if it is ragged. `values` is then packed."""

    def take(self, rows: Tensor) -> "Given":
        if self.steps is None:
            return Given(self.values[rows])
        steps = Steps(self.steps.lengths[rows.cpu()], self.steps.device, self.steps.width)
        return Given(steps.pack(self.steps.pad(self.values)[rows]), steps)


class Writer:
    """Runs the layers from the input `tokens` to the layer `output`, step after step.

    If all of them that span time can carry their state, each call reads only the new tokens. Otherwise, and with a
    `window`, the sequence is read anew each time: all of it, or its last `window` tokens.
    """

    def __init__(self, network: Network, tokens: str, output: str, window: int | None = None) -> None:
        self.network = network
        self.tokens = tokens
        self.output = output
        self.window = window
        graph = _cut_out(network.graph.fetching([output]), tokens)
        self.plan = network.plan(graph, training=False)
        spanning = [node for node in graph if node.sources and node.layer.spans_time(*node.input_shapes)]
        self.carries = window is None and all(isinstance(node.layer, CarriesState) for node in spanning)

    def write(self, codes: Tensor, given: Mapping[str, Given], choose: Choose, most_steps: int) -> None:
        """Continue `codes`, `(rows, steps)`, until `choose` keeps no row. `given` has what else the layers read."""
        carried: Carried = {}
        with scoped_mode(self.network, Mode.INFERRING), torch.no_grad():
            for _ in range(most_steps):
                rows, added = choose(self._run(codes, given, carried if self.carries else None))
                if not len(rows):
                    return
                if not torch.equal(rows, torch.arange(len(codes), device=rows.device)):
                    given = {name: each.take(rows) for name, each in given.items()}
                    for state in carried.values():
                        state.update({key: each[rows.to(each.device)] for key, each in state.items()})
                codes = added[:, None] if self.carries else torch.cat([codes[rows], added[:, None]], 1)
                codes = codes[:, -self.window :] if self.window else codes

    def _run(self, codes: Tensor, given: Mapping[str, Given], carried: Carried | None) -> Tensor:
        count, length = codes.shape
        steps = {name: each.steps for name, each in given.items() if each.steps is not None}
        steps[self.tokens] = Steps(torch.full((count,), length), codes.device, carried=carried)
        inputs = {name: each.values for name, each in given.items()} | {self.tokens: codes.reshape(-1, 1)}
        return self.plan.run(Batch(count, inputs, steps))[self.output].reshape(count, length, -1)[:, -1]


def _cut_out(graph: Graph, tokens: str) -> Graph:
    """Keep the layers that depend on the input `tokens`. The others that they read become inputs."""
    written = graph.descendants([tokens])
    nodes = [
        node
        if node.name in written
        else replace(node, layer=Input(shape=list(node.shape)), sources=(), input_shapes=(), shares=None)
        for node in graph
    ]
    return replace(graph, nodes=tuple(nodes)).pruned()
