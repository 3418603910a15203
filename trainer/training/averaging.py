"""`train.ema`: a moving average of the weights and the running statistics."""

from collections.abc import Iterator, Mapping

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
        self.other = {name: tensor.detach().clone() for name, tensor in (stored or self._live()).items()}
        """The average, or the trained weights while it is swapped in."""

    def _live(self) -> dict[str, Tensor]:
        return {**trainable_weights(self.network), **tracked_tensors(self.network)}

    def _pairs(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The network may have moved to another device since they were last together."""
        for name, live in self._live().items():
            if name not in self.other:  # a callback has unfrozen it
                self.other[name] = live.clone()
            self.other[name] = self.other[name].to(live)
            yield live, self.other[name]

    @torch.no_grad()
    def update(self, step: int) -> None:
        """After the `step`-th step, from 1."""
        share = (1 - self.decay) / (1 - self.decay**step)
        for live, average in self._pairs():
            average.lerp_(live, share)

    @torch.no_grad()
    def swap(self) -> None:
        for live, other in self._pairs():
            held = live.clone()
            live.copy_(other)
            other.copy_(held)
