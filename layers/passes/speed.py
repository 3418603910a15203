"""Rewrite rules that reduce how often large tensors are read and written."""

from dataclasses import replace

from layers.graph import Graph, Node
from layers.kinds.activation.spec import Activation
from layers.kinds.arrangement.spec import Concat
from layers.kinds.batch_norm.spec import BatchNorm
from layers.kinds.convolution.spec import Conv1d, ImageConvolution
from layers.kinds.dense.spec import Dense
from layers.kinds.dropout.spec import Dropout
from layers.kinds.pooling.spec import Pool2d
from layers.passes.rewriting import is_tuned, private_source, reading, substituted


def _is_relu(node: Node) -> bool:
    return isinstance(node.layer, Activation) and node.layer.function == "relu"


def pool_before_relu(graph: Graph, node: Node) -> Graph | None:
    """Swap a ReLU with the max pooling after it. The result is the same, and the ReLU gets far fewer values."""
    relu = private_source(graph, node)
    if not (isinstance(node.layer, Pool2d) and node.layer.kind == "max" and relu and _is_relu(relu)):
        return None
    pool = reading(node, graph[relu.sources[0]])
    return substituted(graph, node, relu.name, [pool, reading(relu, pool)])


def fold_batch_norm(graph: Graph, node: Node) -> Graph | None:
    """Fold a batch norm into the dense or convolution layer before it.

    This is for inference only, where the statistics are fixed and the batch norm just scales and shifts.
    """
    source = private_source(graph, node)
    if not isinstance(node.layer, BatchNorm) or source is None or source.folded is not None:
        return None
    if graph.is_shared(source):  # an export would hold the weights once for each use
        return None
    is_per_channel = node.layer.is_per_channel(node.shape)
    is_per_feature = not is_per_channel and node.layer.statistics_shape(node.shape) == node.shape[-1:]
    if (isinstance(source.layer, ImageConvolution) and is_per_channel) or (
        isinstance(source.layer, Dense | Conv1d) and is_per_feature
    ):
        return substituted(graph, node, source.name, [replace(source, folded=node)])
    return None


def pool_within_batch_norm(graph: Graph, node: Node) -> Graph | None:
    """Fuse a max pooling into the batch norm before it, so that only the pooled values need normalising.

    This is for training on a CPU, where memory traffic is the main cost.
    """
    norm, pool = private_source(graph, node), node.layer
    if not (isinstance(pool, Pool2d) and pool.kind == "max" and not any(map(any, pool.sides))):
        return None
    if (
        norm is None
        or not isinstance(norm.layer, BatchNorm)
        or not norm.layer.is_per_channel(norm.shape)
        or norm.pooling
    ):
        return None
    return substituted(graph, node, norm.name, [replace(norm, shape=node.shape, pooling=node)])


def fuse_activation(graph: Graph, node: Node) -> Graph | None:
    """Fuse an activation into the batch norm before it, or a dropout into the batch norm or activation before it."""
    source, order = private_source(graph, node), (BatchNorm, Activation, Dropout)
    if source is None or not all(type(each.layer) in order for each in (source, node)):
        return None
    last = (source, *source.fused)[-1]
    if order.index(type(last.layer)) >= order.index(type(node.layer)):
        return None
    return substituted(graph, node, source.name, [replace(source, fused=(*source.fused, node, *node.fused))])


def activate_in_place(graph: Graph) -> Graph:
    def may_overwrite(node: Node) -> bool:
        source = private_source(graph, node)
        return is_tuned(node) and _is_relu(node) and source is not None and source.layer.overwritable

    return replace(graph, nodes=tuple(replace(node, in_place=may_overwrite(node)) for node in graph))


def use_channels_last(graph: Graph) -> Graph:
    """Use the channels-last layout for image layers that are faster in it. Layers that work equally well in either
    layout keep their input's.
    """
    nodes: dict[str, Node] = {}
    for node in graph:
        takes_images = bool(node.sources) and all(len(shape) == 3 for shape in node.input_shapes)
        follows = len(node.shape) == 3 and any(nodes[source].channels_last for source in node.sources)
        gains = node.layer.channels_last or (
            follows and (node.layer.keeps_features or isinstance(node.layer, Concat))
        )
        nodes[node.name] = replace(node, channels_last=is_tuned(node) and takes_images and gains)
    return replace(graph, nodes=tuple(nodes.values()))
