"""Padded tensors from a caller, checked against the graph, and the outputs that go back."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from layers.errors import InputError, listing
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input
from layers.runtime.batch import Batch, Steps

Feed = Mapping[Any, Any]
"""Tensors by the name or the binding id of their input."""


class Outputs(dict[str, Tensor]):
    """Values by the name of their output. An output's binding id also serves as a key."""

    def __init__(self, values: Mapping[str, Tensor], graph: Graph) -> None:
        super().__init__(values)
        self._names = {
            getattr(graph[source].layer, "id", None): name for name, source in graph.outputs.items()
        }

    def __missing__(self, key: object) -> Tensor:
        if key is None or key not in self._names:
            raise KeyError(f"there is no output {key!r}; there are {listing(self)}")
        return self[self._names[key]]


def packed_batch(graph: Graph, inputs: Feed, lengths: Feed | None, device: torch.device) -> Batch:
    nodes = [node for node in graph.pruned() if isinstance(node.layer, Input)]
    tensors = {node.name: _checked_input(node, _fed(node, inputs)).to(device) for node in nodes}
    sizes = {len(x) for x in tensors.values()} or {len(x) for x in inputs.values()} or {1}
    if len(sizes) > 1:
        raise InputError(f"the inputs have batch sizes {sorted(sizes)}", fix="feed the same samples to each")
    steps = {
        node.name: _checked_steps(node, tensors[node.name], _fed(node, lengths or {}))
        for node in nodes
        if node.timeline is not None
    }
    return Batch(
        sizes.pop(), tensors | {name: each.pack(tensors[name]) for name, each in steps.items()}, steps
    )


def _fed(node: Node, feed: Feed) -> Any:
    return feed.get(node.name, feed.get(getattr(node.layer, "id", None)))


def _checked_input(node: Node, value: Any) -> Tensor:
    if value is None:
        raise InputError(f"the input `{node.name}` was not fed", fix="give it by its name or its binding id")
    x = torch.as_tensor(value)
    if x.ndim != len(node.shape) + 1 or any(
        want not in (None, got) for want, got in zip(node.shape, x.shape[1:], strict=True)
    ):
        raise InputError(
            f"the input `{node.name}` cannot be {tuple(x.shape)}",
            fix=f"give a batch of samples of shape {node.shape}",
        )
    return x


def _checked_steps(node: Node, x: Tensor, value: Any) -> Steps:
    batch, width = x.shape[:2]
    lengths = torch.full((batch,), width) if value is None else torch.as_tensor(value).to("cpu", torch.long)
    if lengths.shape != (batch,) or not 0 <= lengths.min() <= lengths.max() <= width:
        raise InputError(
            f"the lengths of `{node.name}` do not fit its shape {tuple(x.shape)}",
            fix=f"give {batch} lengths from 0 to {width}",
        )
    return Steps(lengths, x.device, width)
