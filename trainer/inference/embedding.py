"""The values of one layer of a trained network, for use as features."""

from collections.abc import Iterable

import numpy as np
import torch

from layers.environment import Mode, scoped_mode
from layers.errors import InputError, listing, suggestion
from layers.graph import Graph, Node
from layers.runtime.network import Network
from trainer.data.rows import Array, Split
from trainer.inference.predictor import InferenceBatches


def layer_outputs(network: Network, layer: str, splits: Iterable[Split]) -> Array | list[Array]:
    """Only the layers that it depends on are run. A ragged layer gives an array for each sample."""
    node = _named_node(network.graph, layer)
    plan = network.plan(network.graph.fetching([node.name]), training=False)
    parts: list[Array] = []
    with scoped_mode(network, Mode.INFERRING), torch.no_grad():
        for split in splits:
            for batch in InferenceBatches(split, network.device):
                outputs, timelines = plan.run_with_steps(batch)
                values = outputs[node.name].cpu()
                if node.timeline is None:
                    parts.append(values.numpy())
                else:
                    lengths = timelines[node.timeline].lengths.tolist()
                    parts += [steps.numpy() for steps in values.squeeze(1).split(lengths)]
    return np.concatenate(parts) if node.timeline is None else parts


def _named_node(graph: Graph, name: str) -> Node:
    """A block stands for its last layer. A layer within one needs no prefix, if no other has its name."""
    if name in graph:
        return graph[name]
    names = [node.name for node in graph]
    if within := [each for each in names if each.startswith(f"{name}.")]:
        return graph[within[-1]]
    matches = [each for each in names if each.endswith(f".{name}")]
    if len(matches) > 1:
        raise InputError(f"several layers are called `{name}`", fix=f"use one of {listing(matches)}")
    if not matches:
        short_names = [each.rpartition(".")[2] for each in names]
        raise InputError(f"there is no layer `{name}`", fix=suggestion(name, [*short_names, *names]))
    return graph[matches[0]]
