"""From the graph as it is written to the graphs that are run."""

from layers.graph import Graph
from layers.passes import arrangement, speed
from layers.passes.rewriting import rewritten


def optimized(graph: Graph, *, training: bool, on_cpu: bool = True) -> Graph:
    """Apply the rewrite passes for training or inference. Layers that prefer `torch` or `reference` are unchanged."""
    graph = rewritten(graph.pruned(), arrangement.RULES)
    graph = rewritten(graph, [speed.pool_before_relu])
    if not training:
        graph = rewritten(graph, [speed.fold_batch_norm])
    elif on_cpu:
        graph = rewritten(graph, [speed.pool_within_batch_norm])
    return speed.use_channels_last(speed.activate_in_place(graph))


def fused(graph: Graph) -> Graph:
    """Fuse adjacent batch norms, activations and dropouts for a native program, so values stay in the CPU cache."""
    return rewritten(graph.pruned(), [speed.fuse_activation])
