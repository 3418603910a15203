"""Passes over the data before training, which compute the statistics that layers store."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Generic

import torch
from torch import Tensor

from layers.base import KINDS, Layer
from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.graph import Graph, Node
from layers.runtime.batch import Batch
from layers.runtime.engines import Call, L_co
from layers.runtime.plan import Plan

if TYPE_CHECKING:
    from layers.runtime.network import Network

_accumulators: dict[type[Layer], type["Accumulator[Any]"]] = {}


class Accumulator(ABC, Generic[L_co]):
    """Finds a layer's stored tensors from one sweep over the data. Passing `of=` to a subclass registers it."""

    target: str | None = None
    """The name of the target that the accumulator is given, or `None` if it is given the layer's input."""

    def __init_subclass__(cls, of: type[Layer] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if of is not None:
            _accumulators[of] = cls

    def __init__(self, call: Call[L_co]) -> None:
        self.call = call

    @abstractmethod
    def add(self, values: Tensor) -> None:
        """Take in one batch of values. Ragged values are packed, so they hold no padding."""

    def add_weighted(self, values: Tensor, weights: Tensor) -> None:
        """Take in one batch, with a weight for each of its samples or steps. By default all count alike."""
        self.add(values)

    @abstractmethod
    def finish(self) -> dict[str, Tensor]: ...


class WeightedAccumulator(Accumulator[L_co]):
    """An accumulator that heeds the weights of the rows."""

    def add(self, values: Tensor) -> None:
        self.add_weighted(values, values.new_ones(len(values), dtype=torch.float64))

    @abstractmethod
    def add_weighted(self, values: Tensor, weights: Tensor) -> None: ...


def sweep(network: "Network", batches: Iterable[Batch], names: Collection[str]) -> None:
    """Set the statistics of the named layers from the batches. A layer that depends on another waits for a later
    sweep.

    Shared statistics come from all their uses together. A use that depends on those very statistics sees them as they
    were before.
    """
    graph = network.graph
    owners = {graph[name].owner.name: graph[name].owner for name in names}
    waiting = {name: _make_accumulator(network, owner) for name, owner in owners.items()}
    with scoped_mode(network, Mode.PRECOMPUTING), torch.no_grad():
        while waiting:
            ready = [
                name
                for name, accumulator in waiting.items()
                if not any(
                    graph[each].owner.name in waiting
                    for each in graph.ancestors(_list_sources(graph, accumulator))
                )
            ]
            _sweep_once(network, batches, [waiting.pop(name) for name in ready or list(waiting)[:1]])


def _make_accumulator(network: "Network", node: Node) -> Accumulator[Layer]:
    KINDS.import_beside(type(node.layer), "engines")
    return _accumulators[type(node.layer)](network.call(node))


def _list_sources(graph: Graph, accumulator: Accumulator[Layer]) -> list[str]:
    """The layers whose outputs an accumulator is given: the first input of each use of its layer."""
    if accumulator.target is not None:
        return []
    return [user.sources[0] for user in graph.users[accumulator.call.node.name]]


def _add(accumulator: Accumulator[Layer], values: Tensor, weights: Tensor | None) -> None:
    if weights is None:
        accumulator.add(values)
    else:
        accumulator.add_weighted(values, weights)


def _sweep_once(network: "Network", batches: Iterable[Batch], accumulators: list[Accumulator[Layer]]) -> None:
    graph = network.graph
    plan = Plan(
        network, graph.fetching([name for each in accumulators for name in _list_sources(graph, each)])
    )
    samples = 0
    for batch in batches:
        samples += batch.size
        outputs, timelines = plan.run_with_steps(batch)
        for each in accumulators:
            if each.target is not None:
                _add(each, batch.targets[each.target], batch.target_weights.get(each.target))
            for source in _list_sources(graph, each):
                weights, timeline = batch.weights, graph[source].timeline
                if weights is not None and timeline is not None:
                    weights = weights[timelines[timeline].owners]
                _add(each, outputs[source], weights)
    if not samples:
        raise InputError("there is no data to precompute from", fix="give at least one sample")
    for each in accumulators:
        network.load_weights(each.call.node.name, **each.finish())
