"""A graph in Graphviz's Dot language: a box for each layer, and an arrow with a shape for each input."""

import html
from collections.abc import Iterator, Mapping

from layers.base import Layer
from layers.graph import Graph, Node
from layers.kinds.boundary.spec import Input, Output
from layers.kinds.copy.spec import Copy
from layers.options import Options, as_written
from layers.shapes import shape_text

LONGEST_VALUE = 48
LINE_WIDTH = 40
MUTED = "#57606a"

PREAMBLE = f"""\
  graph [nodesep=0.4, ranksep=0.3, pad=0.2];
  node [shape=box, style="rounded,filled", color="#8c959f", margin="0.16,0.06", fontname=Helvetica, fontsize=12];
  edge [color="#8c959f", arrowsize=0.7, fontcolor="{MUTED}", fontname=Helvetica, fontsize=10];"""


def to_dot(graph: Graph, engines: Mapping[str, str] | None = None) -> str:
    """Describe a graph in Graphviz's Dot language. `engines` gives the engine's name for each layer.

    Nodes are identified by number, so text from the user appears only in labels.
    """
    numbers = {node.name: index for index, node in enumerate(graph)}
    boxes = [
        f'  {numbers[node.name]} [fillcolor="{_colour(node)}", label=<{_label(node, engines or {})}>];'
        for node in graph
    ]
    arrows = [
        f'  {numbers[source]} -> {numbers[node.name]} [label="  {shape_text(shape)}  "];'
        for node in graph
        for source, shape in zip(node.sources, node.input_shapes, strict=True)
    ]
    loose_ends = [
        (name, source)
        for name, source in graph.outputs.items()
        if not isinstance(graph[source].layer, Output)
    ]
    for index, (name, source) in enumerate(loose_ends, start=len(numbers)):
        boxes.append(f"  {index} [shape=plain, style=solid, label=<<I>{_escaped(name)}</I>>];")
        arrows.append(f'  {numbers[source]} -> {index} [label="  {shape_text(graph[source].shape)}  "];')
    return "\n".join(["digraph network {", PREAMBLE, *boxes, *arrows, "}\n"])


def _colour(node: Node) -> str:
    if isinstance(node.layer, Input | Output):
        return "#dafbe1"
    if isinstance(node.layer, Copy):
        return "#fff8c5"
    return "#ddf4ff" if node.owner.parameter_count else "#f6f8fa"


def _label(node: Node, engines: Mapping[str, str]) -> str:
    options = [f"{name}: {_shortened(value)}" for name, value in _shown_options(node.layer).items()]
    details = [node.layer.type_name, *_packed(options), *_packed(list(_facts(node, engines.get(node.name))))]
    rows = [f"<B>{_escaped(node.name)}</B>"]
    rows += [f'<FONT POINT-SIZE="10" COLOR="{MUTED}">{_escaped(line)}</FONT>' for line in details]
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows)
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>'


def _shown_options(layer: Layer) -> dict[str, object]:
    """The options to show in a layer's box: those with a value, and for an output only those that users can set."""
    options = layer.own_options()
    if isinstance(layer, Output):
        options = {name: value for name, value in options.items() if name in Output.model_fields}
    for name in options:
        if isinstance(nested := getattr(layer, name, None), Options):
            options[name] = nested.model_dump(exclude_defaults=True)
    return {name: value for name, value in options.items() if value != {}}


def _facts(node: Node, engine: str | None) -> Iterator[str]:
    if count := node.parameter_count:
        yield "1 parameter" if count == 1 else f"{count:,} parameters"
    if node.shares is not None:
        yield f"the weights of {node.shares.name}"
    if node.frozen and node.params:
        yield "frozen"
    if engine is not None:
        yield f"engine: {engine}"
    if node.channels_last:
        yield "channels last"
    if node.in_place:
        yield "in place"
    if node.folded is not None:
        yield f"with {node.folded.name} folded in"


def _shortened(value: object) -> str:
    text = as_written(value)
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."


def _packed(phrases: list[str]) -> list[str]:
    """Join phrases with commas into lines of about `LINE_WIDTH` characters, without splitting any phrase."""
    lines: list[str] = []
    for phrase in phrases:
        if lines and len(lines[-1]) + len(phrase) < LINE_WIDTH:
            lines[-1] += f", {phrase}"
        else:
            lines.append(phrase)
    return lines


def _escaped(text: str) -> str:
    """Escape text for an HTML label. Graphviz expands backslash escapes even there, and rejects control characters."""
    printable = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return html.escape(printable).replace("\\", "\\\\")
