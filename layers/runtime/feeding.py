"""Padded tensors from a caller, checked against the graph, and the outputs that go back."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from layers.errors import InputError, listing, suggestion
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


def pack_batch(graph: Graph, inputs: Feed, lengths: Feed | None, device: torch.device) -> Batch:
    """Check a caller's padded inputs against the graph, and pack them into a batch.

    A sequence without lengths takes those of the input that it is aligned with, or else fills its whole tensor.
    """
    nodes = [node for node in graph.pruned() if isinstance(node.layer, Input)]
    tensors = {node.name: _to_input_tensor(node, _look_up(node, inputs)).to(device) for node in nodes}
    sizes = {len(x) for x in tensors.values()} or {len(x) for x in inputs.values()} or {1}
    if len(sizes) > 1:
        raise InputError(f"the inputs have batch sizes {sorted(sizes)}", fix="feed the same samples to each")
    if sizes == {0}:
        raise InputError("the batch has no samples", fix="feed at least one")
    _check_length_keys(graph, inputs, lengths or {})
    steps = _collect_steps(graph, tensors, lengths or {})
    tensors |= {name: each.pack(tensors[name]) for name, each in steps.items()}
    for node in nodes:
        _check_codes(node, tensors[node.name])
    return Batch(sizes.pop(), tensors, steps)


def _list_keys(node: Node) -> list[object]:
    """The keys under which a caller can feed an input: its name, and its binding id if it has one."""
    binding_id = getattr(node.layer, "id", None)
    return [node.name] if binding_id is None else [node.name, binding_id]


def _look_up(node: Node, feed: Feed) -> Any:
    return next((feed[key] for key in _list_keys(node) if key in feed), None)


def _to_input_tensor(node: Node, value: Any) -> Tensor:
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


def _check_codes(node: Node, x: Tensor) -> None:
    """Reject category codes that are out of range. Columns share one table, so they would read another column's
    vector.
    """
    levels = getattr(node.layer, "levels", None)
    if levels is not None and not ((x >= 0) & (x < torch.tensor(levels, device=x.device))).all():
        fix = f"give codes from 0 up to but not including {levels}"
        raise InputError(f"the input `{node.name}` holds a code that is out of range", fix=fix)


def _check_length_keys(graph: Graph, inputs: Feed, lengths: Feed) -> None:
    """Reject lengths whose key names no sequence. Under a misspelt name, padding would count as real steps."""
    ragged = [node for node in graph if isinstance(node.layer, Input) and node.timeline is not None]
    known = {key for node in ragged for key in _list_keys(node)}
    for key in lengths:
        if key not in known and key not in inputs:
            fix = suggestion(key, [node.name for node in ragged])
            raise InputError(f"`{key}` has lengths, but is no sequence that was fed", fix=fix)


def _collect_steps(graph: Graph, tensors: Mapping[str, Tensor], lengths: Feed) -> dict[str, Steps]:
    """The lengths of each ragged input. Inputs that are aligned must have equal ones."""
    steps: dict[str, Steps] = {}
    first_on: dict[str, str] = {}
    for name, x in tensors.items():
        if (timeline := graph[name].timeline) is None:
            continue
        given = _look_up(graph[name], lengths)
        if given is None and timeline in graph:
            given = _look_up(graph[timeline], lengths)
        steps[name] = _make_steps(name, x, given)
        first = first_on.setdefault(timeline, name)
        if not torch.equal(steps[name].lengths, steps[first].lengths):
            raise InputError(
                f"`{name}` is aligned with `{first}`, but has other lengths", fix="make them equal"
            )
    return steps


def _make_steps(name: str, x: Tensor, value: Any) -> Steps:
    batch, width = x.shape[:2]
    lengths = torch.full((batch,), width) if value is None else torch.as_tensor(value).cpu()
    if lengths.shape != (batch,) or not ((lengths >= 0) & (lengths <= width) & (lengths % 1 == 0)).all():
        raise InputError(
            f"the lengths of `{name}` do not fit its shape {tuple(x.shape)}",
            fix=f"give {batch} whole numbers from 0 to {width}",
        )
    return Steps(lengths.long(), x.device, max(width, 1))
