"""The interface that every batch-norm engine implements, and the bookkeeping around it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from layers.base import Layer
from layers.kinds.batch_norm.spec import BatchNorm
from layers.runtime.engines import Backward, Call, with_backward


class Running(NamedTuple):
    """A batch norm's running statistics, with the factors by which one batch updates and uses them."""

    mean: Tensor
    variance: Tensor
    average: float
    """The weight of this batch in the running statistics."""
    blend: float
    """The weight of the running statistics in the normalisation."""
    epsilon: float

    def update(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Update the running statistics in place from a batch's mean and biased variance over `count` values."""
        if self.average > 0:
            # Through `data`, as torch's kernel does. An earlier use of a shared layer may have saved these
            # tensors for a backward pass that does not read them.
            self.mean.data.lerp_(mean.to(self.mean), self.average)
            self.variance.data.lerp_((variance * count / (count - 1)).to(self.variance), self.average)

    def statistics(self) -> "Saved":
        return Saved(self.mean, (self.variance + self.epsilon).rsqrt())


class Saved(NamedTuple):
    """The mean and inverse standard deviation that a forward pass used, saved for the backward pass."""

    mean: Tensor
    inv_std: Tensor


class BatchNormEngine(ABC):
    """One implementation of batch norm's forward and backward passes.

    Each `x` is `(batch, channels, ...)`, contiguous or channels last. The scale, the bias and the statistics are
    vectors with a value for each channel.
    """

    def declines(self, call: Call[BatchNorm]) -> str | None:
        """Why this engine cannot run the layer, if it cannot."""
        return None

    @abstractmethod
    def forward(
        self, x: Tensor, scale: Tensor, bias: Tensor, running: Running
    ) -> tuple[Tensor, Saved | None]:
        """Update `running` in place, then normalise `x`. Return the output and the statistics that were used.

        At a blend of 1 those are just the running statistics, and `None` is returned for them.
        """

    @abstractmethod
    def backward(
        self, dy: Tensor, x: Tensor, scale: Tensor, running: Running, saved: Saved | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The gradients of `x`, the scale and the bias."""

    def differentiable(self, x: Tensor, scale: Tensor, bias: Tensor, running: Running) -> Tensor:
        """Run `forward` inside autograd, with `backward` as its backward pass."""

        def forward(x: Tensor, scale: Tensor, bias: Tensor) -> tuple[Tensor, Backward]:
            y, saved = self.forward(x, scale, bias, running)
            # Later batches move the running statistics, perhaps before this one's backward pass.
            as_used = running._replace(mean=running.mean.clone(), variance=running.variance.clone())
            return y, lambda dy: self.backward(dy, x, scale, as_used, saved)

        return with_backward(forward, x, scale, bias)

    def __call__(
        self,
        call: Call[BatchNorm],
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
        running_count: Tensor,
    ) -> Tensor:
        layer, size = call.layer, weight.numel()
        average, blend = 0.0, 1.0
        if call.updating and x.numel() > size:
            average, blend = layer.factors(x.shape[0], _seen(call, running_count))
            if (average, blend) != (0, 1):
                running_count.add_(x.shape[0])
        if weight.ndim > 1:
            weight, bias, running_mean, running_var = (
                t.view(-1) for t in (weight, bias, running_mean, running_var)
            )
        running = Running(running_mean, running_var, average, blend, layer.epsilon)
        return self.normalize(call, x, weight, bias, running)

    def normalize(
        self, call: Call[BatchNorm], x: Tensor, weight: Tensor, bias: Tensor, running: Running
    ) -> Tensor:
        """Normalise `x` with `differentiable`, first reshaping it to rows if the statistics are not per channel."""
        if x.ndim == 2 or call.layer.is_per_channel(call.node.shape):
            return self.differentiable(x, weight, bias, running)
        return self.differentiable(x.reshape(-1, len(weight)), weight, bias, running).view(x.shape)


def _seen(call: Call[BatchNorm], count: Tensor) -> float:
    """Return how many samples the layer has seen, avoiding a GPU synchronisation where possible.

    Without a `time_constant` it only matters whether the count is 0, so on a GPU a nonzero count is not read again.
    """
    if call.device.type == "cpu" or call.layer.time_constant is not None or not call.constants.get(_seen):
        call.constants[_seen] = count.item()
    seen: float = call.constants[_seen]
    return seen


def folded(weights: Mapping[str, Tensor], layer: Layer, norm: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Fold a batch norm into the layer before it, and return that layer's new weight and bias.

    They are computed from the current tensors on each call, and the stored ones are not changed.
    """
    assert isinstance(layer, BatchNorm)
    weight, gain = weights["weight"], norm["weight"] * (norm["running_var"] + layer.epsilon).rsqrt()
    bias = gain * (weights.get("bias", 0.0) - norm["running_mean"]) + norm["bias"]
    return {"weight": weight * gain.view(-1, *[1] * (weight.ndim - 1)), "bias": bias}
