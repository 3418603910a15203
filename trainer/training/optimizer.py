"""The optimizers, on one flat buffer.

A small network spends its time on Python's overhead for each tensor. With all weights as views of one buffer
and all gradients in another, clipping and updating take one kernel each. The results are `torch.optim`'s.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from trainer.config.optimization import Adam, AdamW, AnyOptimizer, RmsProp, Sgd

State = dict[str, dict[str, Tensor]]
"""By slot, then by weight, so that the layout of the buffer is never stored."""


class FlatOptimizer:
    def __init__(self, parameters: Mapping[str, nn.Parameter], config: AnyOptimizer) -> None:
        self.config = config
        self.names = list(parameters)
        self.parameters = list(parameters.values())
        self.weights = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.gradient = torch.zeros_like(self.weights)
        self._gradients = self._views(self.gradient)
        for parameter, view in zip(self.parameters, self._views(self.weights), strict=True):
            parameter.data = view
        names = ("velocity",) if isinstance(config, Sgd) else ("velocity", "square")
        self.slots = {name: torch.zeros_like(self.weights) for name in names}
        self._count = torch.zeros((), dtype=torch.float32, device=self.weights.device)

    def _views(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([parameter.numel() for parameter in self.parameters])
        return [part.view(parameter.shape) for part, parameter in zip(parts, self.parameters, strict=True)]

    def add_gradient(self, loss: Tensor, *, first: bool) -> None:
        """Add the gradient of `loss` to `gradient`; the `first` of a step replaces what was there."""
        found: Sequence[Tensor] = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        (torch._foreach_copy_ if first else torch._foreach_add_)(self._gradients, list(found))

    def step(self, lr: float, count: int) -> None:
        """Take the run's `count`-th step, from 1."""
        config = self.config
        if isinstance(config, Adam | AdamW):
            self._adam(config, lr, count)
            return
        gradient = (
            self.gradient.add(self.weights, alpha=config.weight_decay)
            if config.weight_decay
            else self.gradient
        )
        if isinstance(config, RmsProp):
            square = (
                self.slots["square"].mul_(config.alpha).addcmul_(gradient, gradient, value=1 - config.alpha)
            )
            gradient = gradient / square.sqrt().add_(config.eps)
        velocity = self.slots["velocity"].mul_(config.momentum).add_(gradient)
        looks_ahead = isinstance(config, Sgd) and config.nesterov
        self.weights.sub_(
            gradient.add(velocity, alpha=config.momentum) if looks_ahead else velocity, alpha=lr
        )

    def _adam(self, config: Adam | AdamW, lr: float, count: int) -> None:
        kernel: Any = torch._fused_adamw_ if isinstance(config, AdamW) else torch._fused_adam_
        kernel(
            [self.weights],
            [self.gradient],
            [self.slots["velocity"]],
            [self.slots["square"]],
            [],
            [self._count.fill_(count)],
            lr=lr,
            beta1=config.betas[0],
            beta2=config.betas[1],
            weight_decay=config.weight_decay,
            eps=config.eps,
            amsgrad=False,
            maximize=False,
        )

    def state(self) -> State:
        return {
            slot: dict(zip(self.names, self._views(flat.to("cpu", copy=True)), strict=True))
            for slot, flat in self.slots.items()
        }

    def load_state(self, state: State) -> None:
        for slot, tensors in state.items():
            for name, view in zip(self.names, self._views(self.slots[slot]), strict=True):
                view.copy_(tensors[name])
