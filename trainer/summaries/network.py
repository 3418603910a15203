"""The layers of a network, as a table."""

import math
from collections.abc import Mapping, Sequence

from layers.graph import Graph, Node
from layers.shapes import shape_text
from trainer.figures.blocks import TextTable


def tabulate_layers(graph: Graph, engines: Mapping[str, str]) -> TextTable:
    """List the layers in running order, then the total of parameters. `engines` is keyed by layer name."""
    rows, previous = [], None
    for node in graph:
        sources = "" if node.sources == (previous,) else ", ".join(node.sources)
        engine, shape = engines.get(node.name, ""), shape_text(node.shape)
        rows.append((node.name, node.layer.type_name, sources, engine, shape, _format_parameters(node)))
        previous = node.name
    rows.append(("total", "", "", "", "", _format_counts(graph.owners)))
    header = ("layer", "type", "from", "engine", "shape", "parameters")
    caption = "A layer reads the one before it, unless others are named."
    return TextTable("Layers", caption, header, rows, text_columns=5)


def _format_parameters(node: Node) -> str:
    if node.shares is not None:
        return "shared"
    return _format_counts([node]) if node.parameter_count else ""


def _format_counts(nodes: Sequence[Node]) -> str:
    """Count the layers' weights. If some are frozen, the trainable and the frozen ones are counted apart."""
    params = [each for node in nodes if not node.frozen for each in node.params.values()]
    trainable = sum(math.prod(each.shape) for each in params if each.role == "learnt")
    if not (frozen := sum(node.parameter_count for node in nodes) - trainable):
        return f"{trainable:,}"
    return f"{trainable:,} trainable, {frozen:,} frozen" if trainable else f"{frozen:,} frozen"
