"""Converts a network to ONNX operators, by calling each layer's `to_onnx` and tracking the sequence lengths."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from layers.errors import Mistakes
from layers.export.builder import OnnxBuilder
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input
from layers.passes import arrangement, speed
from layers.passes.rewriting import rewritten
from layers.preference import AUTO

if TYPE_CHECKING:
    from layers.runtime.network import Network


class Value(NamedTuple):
    """A named tensor in the ONNX graph. It is float32, or int64 if it holds category or token codes."""

    name: str
    lengths: str | None = None
    """For padded sequences of varying length, the name of the tensor that holds their lengths."""


def write_layers(
    graph: OnnxBuilder, network: "Network", inputs: Mapping[str, Value], outputs: Collection[str]
) -> dict[str, Value]:
    """Add the operators that compute `outputs` at inference, and return those outputs by name.

    Outputs of varying length have zeros in their padding.
    """
    plan, mistakes = _inferring(network.graph, outputs), Mistakes()
    values: dict[str, str] = {}
    timelines: dict[str | None, str | None] = {None: None}
    raw: set[str] = set()
    for node in plan:
        graph.scope, graph.input_shapes, graph.shape = node.name, node.input_shapes, node.shape
        graph.owner = node.owner.name if plan.is_shared(node) else None
        if isinstance(node.layer, Input):
            x, lengths = inputs[node.name]
            graph.lengths = timelines.setdefault(node.timeline, lengths and graph.cast(lengths, "int64"))
            values[node.name] = _cleared(graph, x) if lengths else x
            raw.update([] if node.layer.levels else [node.name])
            continue
        graph.input_lengths = [timelines[plan[name].timeline] for name in node.sources]
        graph.lengths = next(filter(None, graph.input_lengths), None)
        weights = {name: t.detach().cpu().numpy() for name, t in network.make_weights_getter(node)().items()}
        written = len(graph.steps)
        values[node.name] = ""
        with mistakes.gather():
            values[node.name] = node.layer.to_onnx(graph, *(values[name] for name in node.sources), **weights)
        if node.timeline not in timelines:
            timelines[node.timeline] = _resampled(graph, node)
        if raw.intersection(node.sources):  # stored tensors are what brings values to a common scale
            graph.unscaled.update(step.output for step in graph.steps[written:])
            raw.update([] if weights else [node.name])
    mistakes.raise_any()
    results, graph.owner = {}, None
    for name, source in plan.outputs.items():
        graph.scope, graph.lengths = name, timelines[plan[source].timeline]
        results[name] = Value(graph.fill_gaps(values[source]), graph.lengths)
    return results


def _inferring(graph: Graph, outputs: Collection[str]) -> Graph:
    """Prune the graph to `outputs`, and optimise it for inference whichever engines its layers ask for.

    Only the rewrites that do not depend on torch's kernels are applied.
    """
    nodes = tuple(replace(node, prefer=AUTO) for node in graph)
    wanted = replace(graph, nodes=nodes, outputs={name: graph.outputs[name] for name in outputs})
    return rewritten(wanted.pruned(), [*arrangement.RULES, speed.fold_batch_norm])


def _cleared(graph: OnnxBuilder, x: str) -> str:
    """Zero the padding of an input of varying length, and pad it to one step if every sequence is empty."""
    x = graph.widened(x, 1, rank=1 + len(graph.shape))
    return graph.fill_gaps(x) if len(graph.shape) > 1 else graph.node("Where", graph.mask(x), x, 0)


def _resampled(graph: OnnxBuilder, node: Node) -> str:
    """The lengths after a layer's `length_rule`. An empty sequence stays empty."""
    shift, stride = node.layer.length_rule()
    room = graph.node("Max", graph.node("Add", graph.lengths, shift + stride), 0)
    return graph.node("Where", graph.node("Equal", graph.lengths, 0), 0, graph.node("Div", room, stride))
