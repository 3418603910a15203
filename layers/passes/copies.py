"""Inserts `copy` layers between adjacent layers that differ in device, precision or memory layout."""

from collections.abc import Mapping
from dataclasses import replace

from layers.graph import Graph, Node
from layers.kinds.copy.spec import Placement, Transfer


def insert_copies(graph: Graph, placements: Mapping[str, Placement], home: Placement) -> Graph:
    """Insert a copy wherever a layer needs another device, precision or layout than its source gives.

    The graph's inputs and outputs have the placement `home`. Layers that need the same copy share it.
    """
    nodes: dict[str, Node] = {}

    def fetched(name: str, wanted: Placement) -> str:
        source, found = graph[name], placements.get(name, home)
        if len(source.shape) != 3:  # only images have a layout
            found, wanted = found._replace(channels_last=False), wanted._replace(channels_last=False)
        if found == wanted:
            return name
        layout = "channels_last" if wanted.channels_last else "contiguous_format"
        changes = [new for old, new in zip(found[:2], wanted[:2], strict=True) if old != new]
        if found.channels_last != wanted.channels_last:
            changes.append(layout.removesuffix("_format"))
        layer = Transfer(device=wanted.device, precision=wanted.precision, layout=layout)
        copy = Node(
            f"{name}.as_{'_'.join(changes)}", layer, (name,), (source.shape,), source.shape, source.timeline
        )
        return nodes.setdefault(copy.name, replace(copy, prefer=("torch",))).name

    for node in graph:
        sources = tuple(fetched(source, placements.get(node.name, home)) for source in node.sources)
        nodes[node.name] = replace(node, sources=sources)
    outputs = {name: fetched(source, home) for name, source in graph.outputs.items()}
    return replace(graph, nodes=tuple(nodes.values()), outputs=outputs)
