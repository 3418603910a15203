"""One weight update: accumulation, clipping and the step itself."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn

from layers.errors import NonFiniteError, listing
from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.batch import Batch
from layers.runtime.diagnostics import require_finite
from layers.runtime.heads import trained_outputs
from layers.runtime.network import Network
from layers.runtime.plan import Observer
from trainer.data.rows import Indices
from trainer.job import Job
from trainer.samplers.base import cut
from trainer.training.batches import BatchLoader
from trainer.training.distributed import Distributed
from trainer.training.optimizer import FlatOptimizer

SEED_SPACING = 2_654_435_761
"""Odd and large, so that runs with neighbouring seeds share no masks."""


class Minibatch(NamedTuple):
    batch: Batch
    loss_weights: dict[str, float]
    """For each target, the weight of its loss over the whole step, of which this batch may be a part."""


class Updater:
    """Make it once the network is precomputed and on its device, and call it in training mode."""

    def __init__(self, network: Network, job: Job, distributed: Distributed) -> None:
        self.distributed = distributed
        self.train = job.config.train
        self.batch_size = job.batch_size
        self.loader = BatchLoader(network, job)
        self.outputs = trained_outputs(network)
        self.optimizer = FlatOptimizer(_trainable(network), job.config.optimizer)
        self._tracked = _tracked(network)
        device, is_mixed = network.device, self.train.precision == "bf16"
        self._precision = torch.autocast(device.type, torch.bfloat16) if is_mixed else nullcontext()
        on_gpu = device.type == "cuda"
        self._generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator

    def minibatches(self, steps: Sequence[Indices]) -> Iterator[list[Minibatch]]:
        """This rank's work in each step, from the rows of each step."""
        rank, count = self.distributed.ranks.rank, self.distributed.ranks.world_size
        own = [[run[rank::count] for run in cut(rows, self.batch_size) if len(run) > rank] for rows in steps]
        batches = self.loader.batches(list(chain.from_iterable(own)))
        for rows, parts in zip(steps, own, strict=True):
            taken = [next(batches) for _ in parts]
            whole = taken[0] if taken and taken[0].size == len(rows) else self.loader.targets(rows)
            weights = {
                name: output.loss_weight(whole.targets[name], whole.target_weights.get(name))
                for name, output in self.outputs.items()
            }
            yield [Minibatch(batch, weights) for batch in taken]

    def update(self, minibatches: list[Minibatch], step: int, lr: float) -> float:
        """Take step number `step`, from 0, and give the mean loss."""
        loss = self.distributed.combine(
            self.optimizer.gradient, self._find_gradient(minibatches, step), self._tracked
        )
        norm = math.sqrt(self.optimizer.gradient.dot(self.optimizer.gradient).item())
        if not math.isfinite(loss + norm):  # the weights are still those that gave it, so it can be traced
            self._find_gradient(minibatches, step, require_finite)
            names = listing(output.name for output in self.outputs.values())
            raise NonFiniteError(
                f"the {'gradient' if math.isfinite(loss) else 'loss'} of {names} is not finite"
            )
        if self.train.clip_norm is not None and norm > self.train.clip_norm:
            self.optimizer.gradient.mul_(self.train.clip_norm / (norm + 1e-6))
        self.optimizer.step(lr, step + 1)
        return loss

    def _find_gradient(
        self, minibatches: list[Minibatch], step: int, observe: Observer | None = None
    ) -> float:
        """This rank's part of the gradient and of the loss."""
        ranks = self.distributed.ranks
        # Each step has a seed of its own, so the random state never needs saving.
        self._generator.manual_seed(
            (self.train.seed * SEED_SPACING + step * ranks.world_size + ranks.rank) % 2**63
        )
        if not minibatches:
            self.optimizer.gradient.zero_()
        total = 0.0
        for index, (batch, loss_weights) in enumerate(minibatches):
            with self._precision:
                augmented = self.loader.augmented(batch)
                loss = self._loss(augmented, self.loader.run_rest(augmented, observe), loss_weights)
            self.optimizer.add_gradient(loss, first=index == 0)
            total += loss.item()
        return total

    def _loss(self, batch: Batch, values: Mapping[str, Tensor], loss_weights: Mapping[str, float]) -> Tensor:
        """The batch's part of the step's loss: the mean for each target, times that target's weight."""
        parts = []
        for name, output in self.outputs.items():
            total = output.loss_sum(
                output.entries(values[output.name]), batch.targets[name], batch.target_weights.get(name)
            )
            weight = loss_weights[name] * output.layer.members
            parts.append(total * (output.layer.weight / weight if weight else 0.0))
        return sum(parts[1:], parts[0])


def _tracked(network: Network) -> list[torch.Tensor]:
    """What layers change by themselves as they train."""
    return [
        network.weights(node.name)[name]
        for node in network.graph.pruned().owners
        for name, param in node.params.items()
        if not node.frozen and (param.role == "tracked" or isinstance(node.layer, FakeQuantize))
    ]


def _trainable(network: Network) -> dict[str, nn.Parameter]:
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned().owners
        for name, tensor in network.weights(node.name).items()
        if isinstance(tensor, nn.Parameter) and tensor.requires_grad
    }
