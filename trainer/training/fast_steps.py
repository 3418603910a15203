"""Running a whole epoch within one Lightning step, since Lightning's overhead exceeds a small network's step time.

The results equal those of Lightning's automatic optimization. Only its per-step hooks are skipped, so this path is used
only when no callback needs them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import Any

import torch

from trainer.job import Job
from trainer.training.batches import make_batch_source
from trainer.training.datamodule import DataModule, TrainingBatch
from trainer.training.gradients import Gradients
from trainer.training.lean_adam import LeanAdam
from trainer.training.module import NetworkModule

UNCHECKED_STEPS = 32


class FastDataModule(DataModule):
    """A data module whose only batch in each epoch is a `FastEpoch`. The module's `automatic_optimization` must be
    off.
    """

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
    """Takes all the optimizer steps of an epoch, and calls `after_step` after each."""

    def __init__(self, module: NetworkModule, data: DataModule, after_step: Callable[[], None]) -> None:
        self.module = module
        self.data = data
        self.after_step = after_step
        self.gradients = module.native_gradients or Gradients(module.loss, module.trainable)
        self.adam = LeanAdam.of(module.optimizer)
        self.batches = make_batch_source(data.sampler, module.network.device)
        is_alone = module.distributed.is_alone
        self.defers_checks = module.network.device.type != "cpu" and self.adam is not None and is_alone

    def run(self) -> None:
        module = self.module
        for weight, view in zip(self.gradients.weights, self.gradients.views.values(), strict=True):
            weight.grad = view  # Lightning clears them before validating
        batches, trainer = self._make_batches(), module.trainer
        step = self.adam or module.optimizer.step
        for batch in batches:
            if self.defers_checks and self.adam and self.adam.kernels:
                left = module.data.job.total_steps - module.progress.step
                further = max(min(UNCHECKED_STEPS, left) - 1, 0)
                self._run_unchecked([batch, *islice(batches, further)], self.adam)
            else:
                step(partial(self._find_gradient, batch))
                module.finish_step()
                module.schedule.step()
            self.after_step()
            if trainer.should_stop:
                break

    def _make_batches(self) -> Iterator[TrainingBatch]:
        data, device = self.data, self.module.network.device
        steps = data.remaining_steps()
        own = list(map(data.cut_own_parts, steps))
        minibatches = self.batches(list(chain.from_iterable(own)))
        for step, parts in zip(steps, own, strict=True):
            yield data.hand_out(step, [next(minibatches) for _ in parts], device)

    def _find_gradient(self, batch: TrainingBatch) -> float:
        """Fill the flat gradient for a step, summed over the processes and clipped, and give the step's loss."""
        module, flat = self.module, self.gradients.flat
        part = float(self.gradients.find(batch))
        module.distributed.sum_in_place(flat)
        total = module.record_loss(batch, part)
        if (factor := module.find_clipping_factor(flat)) < 1:
            flat.mul_(factor)
        return total

    def _run_unchecked(self, batches: Sequence[TrainingBatch], adam: LeanAdam) -> None:
        """Take several steps with only one wait for the GPU, and check them afterwards.

        From the first step whose loss or gradient is not finite, the weights stay as they are.
        """
        module, flat, most = self.module, self.gradients.flat, self.module.config.train.clip_norm
        has_failed, findings, steps = flat.new_zeros((), dtype=torch.float32), [], []
        for batch in batches:
            loss, norm = self.gradients.find(batch), flat.norm()
            findings.append(torch.stack([torch.as_tensor(loss).double(), norm.double()]))
            has_failed = torch.maximum(has_failed, (~findings[-1].isfinite().all()).float())
            if most is not None:
                flat.mul_((most / (norm + 1e-6)).clamp(max=1))
            adam.update(found_inf=has_failed)
            module.finish_step()
            steps.append((module.progress.step, module.schedule.present_rate))
            module.schedule.step()
        for batch, (step, rate), (loss, norm) in zip(
            batches, steps, torch.stack(findings).tolist(), strict=True
        ):
            if not math.isfinite(loss + norm):
                raise module.loss.explain_divergence(batch, loss, self.gradients.weights)
            module.count_loss(batch, loss, step, rate)
