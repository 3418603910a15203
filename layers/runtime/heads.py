"""The trained outputs of a network, each bound to the objective of its task."""

from collections.abc import Collection

import torch
from torch import Tensor

from layers.graph import Node
from layers.kinds.boundary.spec import Scored
from layers.runtime.network import Network
from layers.runtime.objective import objective_for


class TrainedOutput:
    """Make it after precomputing, since an objective may read its statistics only once.

    A loss is `loss_sum / loss_weight`. The weight needs no network, so parts of a batch can be added up.
    """

    def __init__(self, network: Network, name: str, node: Node, layer: Scored) -> None:
        self.name = name
        self.node = node
        self.layer = layer
        self._network = network
        self.objective = objective_for(layer.task, network.weights(node.name))

    def entries(self, y: Tensor) -> Tensor:
        """The network's output as `(entries, width)`. In training, each member of an ensemble has its own."""
        width = self.layer.task.width
        y = y if y.shape[1:] == (width,) else y.reshape(-1, width)
        y = y.float() if y.dtype == torch.bfloat16 else y  # a sum of many losses needs more bits
        return y.clamp(min=torch.finfo(y.dtype).tiny).log() if self.layer.probabilities else y

    def losses(self, entries: Tensor, target: Tensor, *, is_weighted: bool) -> Tensor:
        if self.layer.loss.own is None:
            return self.objective.losses(entries, target)
        wanted = self.objective.loss_target(entries, target)
        return self._network.own_losses[self.layer.target].losses(
            self.objective.loss_input(entries), wanted, is_weighted=is_weighted
        )

    def loss_sum(self, entries: Tensor, target: Tensor, weights: Tensor | None) -> Tensor:
        """Over the entries, and over the members of an ensemble in training."""
        if len(entries) > len(target):
            target = target.repeat_interleave(self.layer.members, 0)
            weights = None if weights is None else weights.repeat_interleave(self.layer.members)
        losses = self.losses(entries, target, is_weighted=weights is not None)
        return losses.sum() if weights is None else (losses * weights.to(losses.dtype)).sum()

    def loss_weight(self, target: Tensor, weights: Tensor | None) -> float:
        """For one member of an ensemble."""
        own = self.objective.loss_weights(target)
        if own is None:
            return len(target) if weights is None else float(weights.sum())
        return float((own.double() if weights is None else own * weights).sum())


def trained_outputs(network: Network) -> dict[str, TrainedOutput]:
    """By the name of the target."""
    graph = network.graph
    return {
        layer.target: TrainedOutput(network, name, graph[source], layer)
        for name, source in graph.outputs.items()
        if isinstance(layer := graph[source].layer, Scored)
    }


def start_heads_at_priors(network: Network, keep: Collection[str] = ()) -> None:
    """Set the bias of each head that is not in `keep`, so that it starts at the training average."""
    for output in trained_outputs(network).values():
        if output.layer.ends_head and (head := network.graph.weights_before(output.node).name) not in keep:
            network.load_weights(head, bias=output.objective.starting_bias().repeat(output.layer.members))
