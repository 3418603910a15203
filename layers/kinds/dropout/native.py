"""Dropout shares the kernels of the activations, with which it is fused."""

import layers.kinds.activation.native  # noqa: F401
