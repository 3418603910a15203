"""The values of one layer of a trained network, for use as features."""

from collections.abc import Iterable

import numpy as np
import torch

from layers.environment import Mode, scoped_mode
from layers.runtime.network import Network
from trainer.data.rows import Array, Split
from trainer.inference.predictor import InferenceBatches


def compute_layer_outputs(network: Network, layer: str, splits: Iterable[Split]) -> Array | list[Array]:
    """A layer's output for all the samples of the splits. Only the layers that it depends on are run.

    A ragged layer gives a list with an array for each sample.
    """
    node = network.graph.find(layer)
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
