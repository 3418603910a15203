"""Arm NN's six rules, which remove needless permutes and reshapes."""

from dataclasses import replace

from layers.graph import Graph, Node
from layers.kinds.arrangement.spec import Flatten, Permute, Reshape
from layers.passes.rewriting import is_tuned, private_source, reading, substituted, tuned_source
from layers.shapes import fixed


def _is_reshape(node: Node | None) -> bool:
    return node is not None and isinstance(node.layer, Reshape | Flatten)


def _order(node: Node | None) -> list[int] | None:
    return node.layer.order if node is not None and isinstance(node.layer, Permute) else None


def _earlier_siblings(graph: Graph, node: Node) -> list[Node]:
    readers = graph.readers[node.sources[0]]
    return [graph[name] for name in readers[: readers.index(node.name)] if is_tuned(graph[name])]


def _as_reshape(node: Node, source: Node) -> Node:
    return reading(replace(node, layer=Reshape(shape=list(fixed(node.shape)))), source)


def squash_equal_permutes(graph: Graph, node: Node) -> Graph | None:
    siblings = _earlier_siblings(graph, node) if _order(node) else []
    twins = [each for each in siblings if _order(each) == _order(node)]
    return substituted(graph, node, twins[0].name) if twins else None


def squash_equal_reshapes(graph: Graph, node: Node) -> Graph | None:
    siblings = _earlier_siblings(graph, node) if _is_reshape(node) else []
    twins = [each for each in siblings if _is_reshape(each) and each.shape == node.shape]
    return substituted(graph, node, twins[0].name) if twins else None


def cancel_inverse_permutes(graph: Graph, node: Node) -> Graph | None:
    source = tuned_source(graph, node)
    first, second = _order(source), _order(node)
    if source and first and second and [first[axis] for axis in second] == sorted(first):
        return substituted(graph, node, source.sources[0])
    return None


def move_permute_up(graph: Graph, node: Node) -> Graph | None:
    """Move a permute from after an elementwise layer to each of that layer's inputs, where it may cancel another."""
    source = private_source(graph, node)
    if not _order(node) or source is None or not source.layer.elementwise:
        return None
    moved = [
        reading(replace(node, name=f"{node.name}.{index}"), graph[name])
        for index, name in enumerate(source.sources)
    ]
    return substituted(graph, node, source.name, [*moved, reading(source, *moved)])


def permute_as_reshape(graph: Graph, node: Node) -> Graph | None:
    """Replace a permute that only moves axes of size 1 with a reshape, since the values stay in order."""
    order = _order(node)
    long_axes = [axis for axis in order or () if node.input_shapes[0][axis] != 1]
    if not order or long_axes != sorted(long_axes):
        return None
    return substituted(graph, node, node.name, [_as_reshape(node, graph[node.sources[0]])])


def merge_reshapes(graph: Graph, node: Node) -> Graph | None:
    source = tuned_source(graph, node)
    if source is None or not _is_reshape(node) or not _is_reshape(source):
        return None
    origin = graph[source.sources[0]]
    if origin.shape == node.shape:
        return substituted(graph, node, origin.name)
    return substituted(graph, node, node.name, [_as_reshape(node, origin)])


RULES = (
    squash_equal_permutes,
    squash_equal_reshapes,
    cancel_inverse_permutes,
    move_permute_up,
    permute_as_reshape,
    merge_reshapes,
)
