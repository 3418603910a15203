"""The precomputing pass: sweeps over the data that set what layers need before training."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Generic

import torch
from torch import Tensor

from layers.base import Layer
from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.graph import Node
from layers.runtime.batch import Batch
from layers.runtime.engines import Call, L_co, load_family
from layers.runtime.plan import Plan

if TYPE_CHECKING:
    from layers.runtime.network import Network

_accumulators: dict[type[Layer], type["Accumulator[Any]"]] = {}


class Accumulator(ABC, Generic[L_co]):
    """Finds a layer's stored tensors from one sweep. Passing `of=` to a subclass registers it."""

    target: str | None = None
    """The target to sweep, in place of the layer's input."""

    def __init_subclass__(cls, of: type[Layer], **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _accumulators[of] = cls

    def __init__(self, call: Call[L_co]) -> None:
        self.call = call

    @abstractmethod
    def add(self, values: Tensor) -> None:
        """Take in one batch. A ragged one is packed, so it holds no padding."""

    @abstractmethod
    def finish(self) -> dict[str, Tensor]: ...


def sweep(network: "Network", batches: Iterable[Batch], names: Collection[str]) -> None:
    """Set the statistics of the named layers. One that depends on another waits for a later sweep."""
    waiting = {name: _accumulator(network, network.graph[name]) for name in names}
    with scoped_mode(network, Mode.PRECOMPUTING), torch.no_grad():
        while waiting:
            ready = [
                name
                for name, accumulator in waiting.items()
                if network.graph.ancestors(_sources(accumulator)).isdisjoint(waiting)
            ]
            _sweep_once(network, batches, [waiting.pop(name) for name in ready])


def _accumulator(network: "Network", node: Node) -> Accumulator[Layer]:
    load_family(type(node.layer))
    return _accumulators[type(node.layer)](network.call(node))


def _sources(accumulator: Accumulator[Layer]) -> tuple[str, ...]:
    return accumulator.call.node.sources if accumulator.target is None else ()


def _sweep_once(network: "Network", batches: Iterable[Batch], accumulators: list[Accumulator[Layer]]) -> None:
    plan = Plan(network, network.graph.fetching([name for each in accumulators for name in _sources(each)]))
    samples = 0
    for batch in batches:
        samples += batch.size
        values = plan.run(batch)
        for each in accumulators:
            each.add(values[_sources(each)[0]] if each.target is None else batch.targets[each.target])
    if not samples:
        raise InputError("there is no data to precompute from", fix="give at least one sample")
    for each in accumulators:
        network.load_weights(each.call.node.name, **each.finish())
