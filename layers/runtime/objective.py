"""What the trained outputs of a network mean: their losses, and their predictions in the user's terms."""

from collections.abc import Collection, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.graph import Node
from layers.kinds.boundary.spec import Scored
from layers.runtime.network import Network

SMALLEST_PRIOR = 1e-6


class ScoredOutput:
    """Make it after precomputing: it reads the target's statistics once."""

    def __init__(self, network: Network, name: str, node: Node, layer: Scored) -> None:
        self.name = name
        self.layer = layer
        self.statistics = network.weights(node.name)
        self.class_weights = self._class_weights(network.graph.targets[layer.target].labels or ())

    def _class_weights(self, labels: tuple[str, ...]) -> Tensor | None:
        weights = self.layer.loss.class_weights
        if weights is None:
            return None
        prior = self.statistics["prior"]
        if isinstance(weights, dict):
            return prior.new_tensor([weights.get(label, 1.0) for label in labels])
        return 1 / (len(labels) * prior.clamp(min=SMALLEST_PRIOR))

    def _logits(self, y: Tensor) -> Tensor:
        y = y if y.shape[1:] == (self.layer.classes,) else y.reshape(-1, self.layer.classes)
        return y.clamp(min=torch.finfo(y.dtype).tiny).log() if self.layer.probabilities else y

    def loss(self, y: Tensor, target: Tensor) -> Tensor:
        """The mean over samples or real steps. Labels that training never saw are left out."""
        loss = self.layer.loss
        if not target.numel():
            return y.sum()
        if y.shape[-1] > max(self.layer.classes, 1):  # each member of an ensemble has a loss of its own
            target = target.repeat_interleave(self.layer.members)
        if self.layer.classes:
            weights = None if self.class_weights is None else self.class_weights.to(y)
            return F.cross_entropy(
                self._logits(y), target, weights, ignore_index=-1, label_smoothing=loss.label_smoothing
            )
        y, scaled = (
            y.flatten(),
            ((target - self.statistics["mean"]) / self.statistics["deviation"]).to(y.dtype),
        )
        if loss.type == "huber":
            return F.huber_loss(y, scaled, delta=loss.delta)
        return F.mse_loss(y, scaled) if loss.type == "mse" else F.l1_loss(y, scaled)

    def prediction(self, y: Tensor) -> Tensor:
        """In float64: `(rows, classes)` of probabilities, or `(rows,)` in the target's own units."""
        if self.layer.classes:
            return self._logits(y).double().softmax(1)
        return y.flatten().double() * self.statistics["deviation"] + self.statistics["mean"]


class Objective:
    def __init__(self, network: Network) -> None:
        graph = network.graph
        self.outputs = {
            layer.target: ScoredOutput(network, name, graph[source], layer)
            for name, source in graph.outputs.items()
            if isinstance(layer := graph[source].layer, Scored)
        }

    def loss(
        self,
        values: Mapping[str, Tensor],
        targets: Mapping[str, Tensor],
        shares: Mapping[str, float] | None = None,
    ) -> Tensor:
        """The weighted sum over all targets. `shares` scales each, for a batch that is part of a larger one."""
        total = None
        for target, output in self.outputs.items():
            loss = output.loss(values[output.name], targets[target])
            factor = output.layer.weight * (1 if shares is None else shares[target])
            loss = loss if factor == 1 else factor * loss
            total = loss if total is None else total + loss
        assert total is not None, "wiring gives every target an output"
        return total


def start_heads_at_priors(network: Network, keep: Collection[str] = ()) -> None:
    """Set the bias of each head that is not in `keep`, so that it starts at the training average."""
    for node in network.graph:
        if isinstance(node.layer, Scored) and node.layer.ends_head and node.sources[0] not in keep:
            prior = network.weights(node.name).get("prior", torch.ones(1))
            network.load_weights(
                node.sources[0], bias=prior.clamp(min=SMALLEST_PRIOR).log().repeat(node.layer.members)
            )
