"""`train.ema`: a moving average of the weights and the running statistics."""

from collections.abc import Mapping

import torch
from torch import Tensor

from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.network import Network
from trainer.training.optimizers import trainable_weights


def tracked_tensors(network: Network) -> dict[str, Tensor]:
    """What layers change by themselves as they train, but for counters."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned().owners
        for name, tensor in network.weights(node.name).items()
        if not node.frozen
        and tensor.is_floating_point()
        and (node.params[name].role == "tracked" or isinstance(node.layer, FakeQuantize))
    }


class MovingAverage:
    """A weighted mean of the steps so far, so that a short run is not held back by its first weights."""

    def __init__(self, network: Network, decay: float, stored: Mapping[str, Tensor] | None = None) -> None:
        self.network = network
        self.decay = decay
        self.other = {name: tensor.clone() for name, tensor in (stored or {}).items()}
        """The average, or the trained weights while it is swapped in."""
        self.follow_network()

    @torch.no_grad()
    def follow_network(self) -> None:
        """Call it whenever the network may have moved to another device, or a callback may have unfrozen a layer."""
        live = {**trainable_weights(self.network), **tracked_tensors(self.network)}
        for name, tensor in live.items():
            self.other[name] = self.other[name].to(tensor) if name in self.other else tensor.clone()
        self._pairs = [(tensor, self.other[name]) for name, tensor in live.items()]

    @torch.no_grad()
    def update(self, step: int) -> None:
        """After the `step`-th step, from 1."""
        share = (1 - self.decay) / (1 - self.decay**step)
        torch._foreach_lerp_(
            [average for _, average in self._pairs], [live for live, _ in self._pairs], share
        )

    @torch.no_grad()
    def swap(self) -> None:
        self.follow_network()
        for live, other in self._pairs:
            held = live.clone()
            live.copy_(other)
            other.copy_(held)
