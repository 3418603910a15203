"""The network as a picture and as a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input, Output
from layers.runtime.network import Network
from layers.shapes import shape_text
from trainer.figures.blocks import Block, Section
from trainer.figures.formatting import shorten
from trainer.summaries.network import tabulate_layers

BOX_WIDTH, BOX_HEIGHT, PITCH = 280, 24, 37
LONGEST_ARC = 64
CHARACTERS = 40


class Box(NamedTuple):
    """One layer in the diagram of a network. `role` chooses its colour, and `tip` is shown on hovering."""

    top: int
    name: str
    shape: str
    role: str
    tip: str


@dataclass(frozen=True)
class Diagram(Block):
    """A network drawn as one column of layers in running order. Arrows that skip layers bend round them."""

    boxes: Sequence[Box]
    arrows: Sequence[str]

    box_width, box_height = BOX_WIDTH, BOX_HEIGHT
    width = BOX_WIDTH + LONGEST_ARC

    @property
    def height(self) -> int:
        return self.boxes[-1].top + BOX_HEIGHT


def build_network_section(network: Network, graph: Graph) -> Section:
    """Draw and list the layers of `graph`, each with the engine that runs it in `network`."""
    boxes = [_draw_box(node, row) for row, node in enumerate(graph)]
    diagram = Diagram(
        "Graph", "Each layer with the shape that it gives.", boxes, list(_draw_arrows(graph.nodes))
    )
    engines = {name: choice.engine for name, choice in network.engines.items()}
    return Section("Network", [diagram, tabulate_layers(graph, engines)])


def _draw_box(node: Node, row: int) -> Box:
    shape = shape_text(node.shape)
    name = node.name if node.layer.type_name in node.name else str(node)
    return Box(
        row * PITCH, shorten(name, max(CHARACTERS - len(shape) - 2, 8)), shape, _choose_role(node), str(node)
    )


def _choose_role(node: Node) -> str:
    if isinstance(node.layer, Input | Output):
        return "end"
    return "learnt" if node.owner.parameter_count else "plain"


def _draw_arrows(nodes: Sequence[Node]) -> Iterator[str]:
    """Yield an SVG path from each layer to each layer that reads it."""
    rows = {node.name: row for row, node in enumerate(nodes)}
    for row, node in enumerate(nodes):
        for source in node.sources:
            start, end, span = rows[source] * PITCH, row * PITCH, row - rows[source]
            if span == 1:
                yield f"M{BOX_WIDTH // 2} {start + BOX_HEIGHT}V{end - 1}"
            else:
                bend = BOX_WIDTH + min(20 + 8 * span, LONGEST_ARC * 5 // 4)
                start, end = start + BOX_HEIGHT * 2 // 3, end + BOX_HEIGHT // 3
                yield f"M{BOX_WIDTH} {start}C{bend} {start} {bend} {end} {BOX_WIDTH + 1} {end}"
