"""From the graph as it is written to the graphs that are run."""

from dataclasses import replace

from layers.graph import Graph, Node
from layers.kinds.arrangement.spec import Concat
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import Lookup
from layers.kinds.numeric.spec import PiecewiseLinear
from layers.kinds.robust_scale.spec import RobustScale
from layers.kinds.standardize.spec import Standardize
from layers.passes import arrangement, speed
from layers.passes.rewriting import is_tuned, rewritten
from layers.shapes import is_ragged

ROW_BY_ROW = (Standardize, RobustScale, Lookup, Concat, PiecewiseLinear)
"""Their values for a row are the same, to the last bit, whatever other rows come with it."""


def optimized(graph: Graph, *, training: bool, on_cpu: bool = True) -> Graph:
    """The graph that is run. Layers that prefer `torch` or `reference` stay as they are written."""
    graph = rewritten(graph.pruned(), arrangement.RULES)
    graph = rewritten(graph, [speed.pool_before_relu])
    if not training:
        graph = rewritten(graph, [speed.fold_batch_norm])
    elif on_cpu:
        graph = rewritten(graph, [speed.pool_within_batch_norm])
    return speed.use_channels_last(speed.activate_in_place(graph))


def hoisted(graph: Graph) -> tuple[Graph, Graph] | None:
    """The first layers of a table network, which training never changes, and the rest.

    The first can run on many batches at once. The rest takes their values as its inputs.
    """
    graph = graph.pruned()
    fixed: set[str] = set()
    for node in graph:
        if isinstance(node.layer, Input) and (len(node.shape) > 1 or is_ragged(node.shape)):
            return None
        is_fixed = isinstance(node.layer, ROW_BY_ROW) and is_tuned(node) and not node.owner.parameter_count
        if isinstance(node.layer, Input) or (is_fixed and fixed.issuperset(node.sources)):
            fixed.add(node.name)

    def as_input(node: Node) -> Node:
        is_cut = node.name in fixed and node.sources
        return Node(node.name, Input(shape=list(node.shape)), (), (), node.shape) if is_cut else node

    rest = replace(graph, nodes=tuple(map(as_input, graph))).pruned()
    return graph.fetching([node.name for node in rest if node.name in fixed]), rest
