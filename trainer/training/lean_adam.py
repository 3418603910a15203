"""Adam and AdamW without the bookkeeping of their `step`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


class LeanAdam:
    """Steps a fused Adam or AdamW by calling its kernel directly. The optimizer's own `step` takes eight times as
    long.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.kernels: list[Callable[..., None]] = []
        self.counter = torch.zeros(())
        self.count = 0

    @classmethod
    def of(cls, optimizer: Optimizer) -> "LeanAdam | None":
        """Wrap `optimizer`, or give `None` if it is not torch's fused Adam or AdamW."""
        is_stock = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW)
        return cls(optimizer) if is_stock and optimizer.defaults["fused"] else None

    def __call__(self, closure: Callable[[], float]) -> None:
        if not self.kernels:  # the first step makes the state
            self.optimizer.step(closure)
            self._bind_kernels()
            return
        closure()
        self.update()

    def update(self, found_inf: Tensor | None = None) -> None:
        """Update the weights from their present gradients. The weights stay as they are if `found_inf` holds 1."""
        self.count += 1
        self.counter.fill_(self.count)
        for kernel, group in zip(self.kernels, self.optimizer.param_groups, strict=True):
            kernel(
                lr=group["lr"],
                beta1=group["betas"][0],
                weight_decay=group["weight_decay"],
                found_inf=found_inf,
            )

    def _bind_kernels(self) -> None:
        """Bind each group's kernel to its tensors. All weights have taken the same steps, so they share one counter."""
        states = self.optimizer.state
        self.counter = next(iter(states.values()))["step"]
        self.count = int(self.counter)
        for state in states.values():
            state["step"] = self.counter
        for group in self.optimizer.param_groups:
            weights = group["params"]
            tensors = [[each.detach() for each in weights], [each.grad for each in weights]]
            for slot in ("exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"):
                tensors.append([states[each][slot] for each in weights if slot in states[each]])
            kernel: Any = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
            options = {key: group[key] for key in ("eps", "amsgrad", "maximize")}
            self.kernels.append(partial(kernel, *tensors, beta2=group["betas"][1], **options))
