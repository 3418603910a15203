"""A whole epoch within one Lightning step, whose own cost exceeds that of a small network. No result changes.

It does what Lightning's automatic optimization would, less the hooks that no callback is there to hear.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from layers.passes.pipeline import hoisted
from layers.runtime.batch import Batch
from layers.runtime.plan import Plan
from layers.shapes import fixed
from trainer.data.rows import Indices
from trainer.evaluation.inference import make_batch
from trainer.job import Job
from trainer.training.datamodule import DataModule, TrainingBatch
from trainer.training.module import NetworkModule

STAGED_VALUES = 1_000_000


class FastDataModule(DataModule):
    """Its one batch in each epoch is a `FastEpoch`. The module's `automatic_optimization` must be off."""

    def __init__(self, job: Job, module: NetworkModule, after_step: Callable[[], None]) -> None:
        super().__init__(job)
        self._make_epoch = cache(lambda: FastEpoch(module, self, after_step))

    def train_dataloader(self) -> Any:
        return _OneBatch(self._make_epoch)


class _OneBatch:
    def __init__(self, make: Callable[[], "FastEpoch"]) -> None:
        self.make = make

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator["FastEpoch"]:
        yield self.make()


class FastEpoch:
    def __init__(self, module: NetworkModule, data: DataModule, after_step: Callable[[], None]) -> None:
        self.module = module
        self.data = data
        self.after_step = after_step
        self.parameters = tuple(module.trainable.values())
        self.gradient = torch.cat([torch.zeros_like(each).flatten() for each in self.parameters])
        """All gradients lie in one buffer, so that summing, checking and clipping them take one kernel each."""
        parts = self.gradient.split([each.numel() for each in self.parameters])
        self._views = [part.view(each.shape) for part, each in zip(parts, self.parameters, strict=True)]
        self._one = self.gradient.new_ones(())
        self._first = self._hoist()
        self._step = _LeanAdam.of(module.optimizer) or module.optimizer.step

    def _hoist(self) -> Plan | None:
        """In a small network, the first layers without weights take a fifth of a step, nearly all of it overhead."""
        network, loss = self.module.network, self.module.loss
        is_watched = network.environment.trace_level > 0 or network.environment.track_gap_nans
        if network.device.type != "cpu" or is_watched or loss.augmentation:
            return None
        if (parts := hoisted(network.graph)) is None:
            return None
        loss.run = network.plan(parts[1], training=True).run
        return network.plan(parts[0], training=True)

    def run(self) -> None:
        module, data = self.module, self.data
        for parameter, view in zip(self.parameters, self._views, strict=True):
            parameter.grad = view  # Lightning clears them before validating
        steps, device, trainer = data.remaining_steps(), module.network.device, module.trainer
        own = list(map(data.own_parts, steps))
        minibatches = self._minibatches(list(chain.from_iterable(own)))
        for step, parts in zip(steps, own, strict=True):
            batch = data.hand_out(step, [next(minibatches) for _ in parts], device)
            self._step(partial(self._find_gradient, batch))
            module.finish_step()
            module.schedule.step()
            self.after_step()
            if trainer.should_stop:
                break

    def _find_gradient(self, batch: TrainingBatch) -> float:
        module, total = self.module, 0.0
        if not batch.minibatches:
            self.gradient.zero_()
        for index, part in enumerate(module.loss.parts(batch)):
            found = _gradients(part, self._one, self.parameters)
            filled = [
                torch.zeros_like(view) if each is None else each
                for each, view in zip(found, self._views, strict=True)
            ]
            (torch._foreach_add_ if index else torch._foreach_copy_)(self._views, filled)
            total += part.item()
        module.distributed.sum_in_place(self.gradient)
        total = module.record_loss(batch, total)
        if (factor := module.clipping_factor(self.gradient)) < 1:
            self.gradient.mul_(factor)
        return total

    def _minibatches(self, runs: Sequence[Indices]) -> Iterator[Batch]:
        """With hoisted layers, many are gathered and run through those at once."""
        sampler, device, first = self.data.sampler, self.module.network.device, self._first
        if first is None:
            yield from (make_batch(sampler.take(indices), device) for indices in runs)
            return
        width = sum(math.prod(fixed(first.graph[name].shape)) for name in first.graph.outputs.values())
        count = max(STAGED_VALUES // max(width * max(map(len, runs), default=0), 1), 1)
        for start in range(0, len(runs), count):
            group = runs[start : start + count]
            whole, sizes = make_batch(sampler.take(np.concatenate(group)), device), list(map(len, group))
            parts = (_split(each, sizes) for each in (first.run(whole), whole.targets, whole.target_weights))
            for size, inputs, targets, weights in zip(sizes, *parts, strict=True):
                # A view's alignment depends on its place in the group, and the last bits of a product may too.
                own = {name: values.clone() for name, values in inputs.items()}
                yield Batch(size, own, targets=targets, target_weights=weights)


def _gradients(loss: Tensor, one: Tensor, parameters: tuple[Tensor, ...]) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` without the checks of its arguments, which take a twentieth of a small network's step."""
    engine: Any = torch.autograd.Variable._execution_engine
    found: Sequence[Tensor | None] = engine.run_backward(
        (loss,), (one,), keep_graph=False, create_graph=False, inputs=parameters, allow_unreachable=True
    )
    return found


def _split(tensors: Mapping[str, Tensor], sizes: list[int]) -> list[dict[str, Tensor]]:
    parts = {name: values.split(sizes) for name, values in tensors.items()}
    return [{name: each[index] for name, each in parts.items()} for index in range(len(sizes))]


class _LeanAdam:
    """Calls the kernel that the stock optimizer would, on its state. Its own `step` takes eight times as long."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.kernels: list[Callable[..., None]] = []
        self.counter = torch.zeros(())
        self.count = 0

    @classmethod
    def of(cls, optimizer: Optimizer) -> "_LeanAdam | None":
        is_stock = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW)
        return cls(optimizer) if is_stock and optimizer.defaults["fused"] else None

    def __call__(self, closure: Callable[[], float]) -> None:
        if not self.kernels:  # the first step makes the state
            self.optimizer.step(closure)
            self._bind_kernels()
            return
        closure()
        self.count += 1
        self.counter.fill_(self.count)
        for kernel, group in zip(self.kernels, self.optimizer.param_groups, strict=True):
            kernel(lr=group["lr"], beta1=group["betas"][0], weight_decay=group["weight_decay"])

    def _bind_kernels(self) -> None:
        """All weights have taken the same steps, so they can share one counter."""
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
