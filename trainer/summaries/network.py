"""The layers of a network, as a table."""

from collections.abc import Mapping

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
    rows.append(("total", "", "", "", "", f"{graph.parameter_count:,}"))
    header = ("layer", "type", "from", "engine", "shape", "parameters")
    caption = "A layer reads the one before it, unless others are named."
    return TextTable("Layers", caption, header, rows, text_columns=5)


def _format_parameters(node: Node) -> str:
    if node.shares is not None:
        return "shared"
    if not node.parameter_count:
        return ""
    return f"{node.parameter_count:,} frozen" if node.frozen else f"{node.parameter_count:,}"
