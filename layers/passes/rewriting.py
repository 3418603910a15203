"""What the rules share: asking about a node's neighbours, and making the changed graph."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from layers.graph import Graph, Node
from layers.preference import allows_rewriting

Rule = Callable[[Graph, Node], Graph | None]
"""A rewrite rule. It returns the graph after one change at the given node, or `None` if it does not apply there."""


def is_tuned(node: Node) -> bool:
    return allows_rewriting(node.prefer)


def tuned_source(graph: Graph, node: Node) -> Node | None:
    """Return the node's source if it has only one and that may be rewritten, or else `None`."""
    return graph[node.sources[0]] if len(node.sources) == 1 and is_tuned(graph[node.sources[0]]) else None


def private_source(graph: Graph, node: Node) -> Node | None:
    """Return the node's source if it has only one, which may be rewritten and has no other use, or else `None`."""
    source = tuned_source(graph, node)
    is_private = (
        source and graph.readers[source.name] == [node.name] and source.name not in graph.outputs.values()
    )
    return source if is_private else None


def reading(node: Node, *sources: Node) -> Node:
    """Return a copy of `node` that reads `sources`, with its shapes inferred again."""
    shapes = tuple(source.shape for source in sources)
    names = tuple(source.name for source in sources)
    return replace(node, sources=names, input_shapes=shapes, shape=node.layer.output_shape(*shapes))


def substituted(graph: Graph, old: Node, result: str, added: Sequence[Node] = ()) -> Graph:
    """Replace the node `old` with the nodes `added`, and redirect its readers to the node named `result`.

    Existing nodes with the same names as the added ones are removed.
    """

    def renamed(name: str) -> str:
        return result if name == old.name else name

    taken = {node.name for node in added}
    nodes: list[Node] = []
    for node in graph:
        if node.name == old.name:
            nodes += added
        elif node.name not in taken:
            nodes.append(
                replace(node, sources=tuple(map(renamed, node.sources))) if old.name in node.sources else node
            )
    outputs = {name: renamed(source) for name, source in graph.outputs.items()}
    return replace(graph, nodes=tuple(nodes), outputs=outputs).pruned()


def rewritten(graph: Graph, rules: Sequence[Rule]) -> Graph:
    """Apply the rules to each node that may be rewritten, from the last to the first, until no rule applies."""
    while True:
        before = graph
        for name in [node.name for node in reversed(graph.nodes) if is_tuned(node)]:
            for rule in rules:
                graph = (name in graph and rule(graph, graph[name])) or graph
        if graph is before:
            return graph
