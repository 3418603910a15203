"""`train.ema`: a moving average of the weights and the running statistics."""

from collections.abc import Mapping

import torch
from torch import Tensor

from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.network import Network
from trainer.training.optimizers import collect_weights


def collect_tracked_tensors(network: Network) -> dict[str, Tensor]:
    """The floating-point tensors that layers update without gradients, such as running means, by `LAYER.TENSOR`."""
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned().owners
        for name, tensor in network.weights(node.name).items()
        if not node.frozen
        and tensor.is_floating_point()
        and (node.params[name].role == "tracked" or isinstance(node.layer, FakeQuantize))
    }


class MovingAverage:
    """An exponentially weighted mean of a network's tensors over the steps so far.

    The starting weights have no share in it, so they do not hold a short run back.
    """

    def __init__(self, network: Network, decay: float, stored: Mapping[str, Tensor] | None = None) -> None:
        self.network = network
        self.decay = decay
        self.other = {name: tensor.clone() for name, tensor in (stored or {}).items()}
        """The tensors that are not in the network now: the average, or after a `swap` the trained weights."""
        self._pairs: list[tuple[Tensor, Tensor]] = []

    @torch.no_grad()
    def follow_network(self) -> None:
        """Collect the network's tensors again. Call it before an update if they are new, have moved or have thawed.

        A weight that is frozen again stays in the average.
        """
        weights = collect_weights(self.network).items()
        live: dict[str, Tensor] = {
            name: each for name, each in weights if each.requires_grad or name in self.other
        }
        live |= collect_tracked_tensors(self.network)
        for name, tensor in live.items():
            self.other[name] = self.other[name].to(tensor) if name in self.other else tensor.clone()
        self._pairs = [(tensor, self.other[name]) for name, tensor in live.items()]

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Take in the weights after optimizer step number `step`, counted from 1."""
        share = (1 - self.decay) / (1 - self.decay**step)
        torch._foreach_lerp_(
            [average for _, average in self._pairs], [live for live, _ in self._pairs], share
        )

    @torch.no_grad()
    def swap(self) -> None:
        """Exchange the network's tensors with their averages. A second call undoes it."""
        self.follow_network()
        for live, other in self._pairs:
            held = live.clone()
            live.copy_(other)
            other.copy_(held)
