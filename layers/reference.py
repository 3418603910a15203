"""Dense layers and batch normalisation as seven plain functions, after those of Graphcore's Poplibs.

The reference engine is built on them, and they suffice to take whole SGD steps by hand. G counts groups
(independent layers), B the batch, I inputs, O outputs and C features; `d` is the gradient of the loss at a
layer's output. Updates happen in place and sum over the batch, so a factor `1 / B` belongs in `d`.
"""

import torch
from torch import Tensor


def fully_connected(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`(G, B, I)`, `(G, I, O)`, `(G, O)` -> `(G, B, O)`. The weight is the transpose of torch's."""
    return x @ weight + bias[:, None]


def fully_connected_backward(d: Tensor, weight: Tensor) -> Tensor:
    """`(G, B, O)`, `(G, I, O)` -> the gradient at the input, `(G, B, I)`."""
    return d @ weight.mT


def fully_connected_weight_update(lr: float, x: Tensor, d: Tensor, weight: Tensor, bias: Tensor) -> None:
    weight -= lr * x.mT @ d
    bias -= lr * d.sum(1)


def batch_norm_estimates(x: Tensor, epsilon: float, unbiased: bool = False) -> tuple[Tensor, Tensor]:
    """`(B, C)` -> the mean and the inverse deviation. A batch of one counts as mean 0 and variance 1."""
    if len(x) == 1:
        return torch.zeros_like(x[0]), torch.full_like(x[0], (1 + epsilon) ** -0.5)
    mean = x.sum(0) / len(x)
    variance = ((x - mean) ** 2).sum(0) / (len(x) - unbiased)
    return mean, 1 / (variance + epsilon).sqrt()


def batch_normalise(
    x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, inv_std: Tensor
) -> tuple[Tensor, Tensor]:
    """Normalise `x`, and return the output with the whitened input that the backward pass needs."""
    whitened = (x - mean) * inv_std
    return gamma * whitened + beta, whitened


def batch_norm_gradients(whitened: Tensor, d: Tensor, inv_std: Tensor, gamma: Tensor) -> Tensor:
    """The gradient at a batch norm's input. It is exact if the batch's variance was the biased estimate."""
    return gamma * inv_std * (d - d.mean(0) - whitened * (whitened * d).mean(0))


def batch_norm_param_update(whitened: Tensor, d: Tensor, lr: float, gamma: Tensor, beta: Tensor) -> None:
    gamma -= lr * (whitened * d).sum(0)
    beta -= lr * d.sum(0)
