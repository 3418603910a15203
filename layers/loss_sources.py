"""Finds the layers, data fields and sequence lengths that custom losses ask for in a graph."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from layers.errors import InputError, Mistakes, listing, suggestion
from layers.graph import FieldPlace, Graph, Node
from layers.kinds.boundary.spec import Input, Scored
from layers.tasks.own_loss import LossCode


def find_own_losses(graph: Graph) -> Iterator[tuple[Node, Scored, LossCode]]:
    """Each output that is trained by a loss of the user's, with that loss."""
    for node in graph:
        if isinstance(node.layer, Scored) and node.layer.loss.own is not None:
            yield node, node.layer, node.layer.loss.own


def output_for_loss(layer: str) -> str:
    """The key in `Graph.outputs` of a layer that a loss lists under `layers`."""
    return f"{layer} (for a loss)"


def expose_loss_layers(graph: Graph) -> Graph:
    """Make an output of each layer that a loss names, so that it is run and trained even if no head reads it."""
    mistakes, outputs = Mistakes(), dict(graph.outputs)
    for head, scored, loss in find_own_losses(graph):
        for index, name in enumerate(loss.layers):
            with mistakes.gather(*head.key, "loss", "layers", index):
                node = graph.find(name)
                if isinstance(node.layer, Scored):
                    raise InputError(f"`{name}` ends in an output", fix="name a layer before that output")
                _check_steps(name, node.timeline, scored)
                outputs[output_for_loss(name)] = node.name
    mistakes.raise_any()
    return replace(graph, outputs=outputs)


def attach_loss_fields(graph: Graph, places: Mapping[str, FieldPlace]) -> Graph:
    """Note in the graph where each field that a loss names lies. `places` has every field of the data."""
    mistakes, named = Mistakes(), {}
    for head, scored, loss in find_own_losses(graph):
        for index, name in enumerate(loss.fields):
            with mistakes.gather(*head.key, "loss", "fields", index):
                if name not in places:
                    raise InputError(f"no input or target is called `{name}`", fix=suggestion(name, places))
                _check_steps(name, places[name].timeline, scored)
                named[name] = places[name]
    mistakes.raise_any()
    return replace(graph, loss_fields=named)


def find_loss_timelines(graph: Graph, head: Node, scored: Scored, loss: LossCode) -> list[str]:
    """List the sequences that could supply a custom loss's `lengths` argument. Only one of them can be passed.

    They are the sequences among the loss's target, fields and layers. If there are none, they are the sequence inputs
    that its head depends on.
    """
    timelines = [
        scored.task.target.timeline,
        *(graph.loss_fields[name].timeline for name in loss.fields),
        *(graph[graph.outputs[output_for_loss(name)]].timeline for name in loss.layers),
    ]
    if not any(timelines):
        read = graph.ancestors([head.name])
        timelines = [node.timeline for node in graph if isinstance(node.layer, Input) and node.name in read]
    return list(dict.fromkeys(filter(None, timelines)))


def check_one_timeline(timelines: list[str]) -> None:
    """Raise `InputError` if several sequences could supply a custom loss's `lengths` argument."""
    if len(timelines) > 1:
        problem = f"the loss takes `lengths`, but those of {listing(timelines)} can differ"
        raise InputError(problem, fix="list only one of those sequences under its `fields` or `layers`")


def _check_steps(name: str, timeline: str | None, scored: Scored) -> None:
    """Raise `InputError` if the loss is per step and the sequence `name` does not have the target's steps."""
    wanted = scored.task.target.timeline
    if wanted is not None and timeline not in (None, wanted):
        problem = f"`{name}` does not have the steps of `{scored.target}`"
        raise InputError(problem, fix=f"name a sequence with the steps of `{wanted}`, or a pooled one")
