"""Batch norm with fixed statistics, taken into the weights of the layer before it."""

from collections.abc import Mapping

from torch import Tensor

from layers.base import Layer
from layers.kinds.batch_norm.spec import BatchNorm


def folded(weights: Mapping[str, Tensor], layer: Layer, norm: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Made anew from the live tensors on each call, so the stored ones stay as they are."""
    assert isinstance(layer, BatchNorm)
    weight, gain = weights["weight"], norm["weight"] * (norm["running_var"] + layer.epsilon).rsqrt()
    bias = gain * (weights.get("bias", 0.0) - norm["running_mean"]) + norm["bias"]
    return {"weight": weight * gain.view(-1, *[1] * (weight.ndim - 1)), "bias": bias}
