"""One weight update: accumulation, clipping and the step itself."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import NamedTuple

import torch
from torch import nn

from layers.errors import NonFiniteError, listing
from layers.kinds.quantize.spec import FakeQuantize
from layers.runtime.batch import Batch
from layers.runtime.diagnostics import require_finite
from layers.runtime.network import Network
from layers.runtime.objective import Objective
from layers.runtime.plan import Observer
from trainer.config.data import AugmentConfig
from trainer.data.rows import Indices, values_of
from trainer.job import Job
from trainer.training.augmentation import Augmenter
from trainer.training.optimizer import FlatOptimizer
from trainer.training.order import cut
from trainer.training.staging import Stager
from trainer.training.team import Team

SEED_SPACING = 2_654_435_761
"""Odd and large, so that runs with neighbouring seeds share no masks."""


class Minibatch(NamedTuple):
    batch: Batch
    shares: dict[str, float] | None
    """Its share of each target's loss, unless it is the whole step."""


class Updater:
    """Make it once the network is precomputed and on its device, and call it in training mode."""

    def __init__(self, network: Network, job: Job, team: Team) -> None:
        self.team = team
        self.train = job.config.train
        self.batch_size = job.batch_size
        self.stager = Stager(network, job.dataset.splits["train"].samples)
        self.augment = Augmenter(job.dataset.encoding, job.config.data.augment or AugmentConfig())
        self.objective = Objective(network)
        self.optimizer = FlatOptimizer(_trainable(network), job.config.optimizer)
        self._tracked = _tracked(network)
        device, is_mixed = network.device, self.train.precision == "bf16"
        self._precision = torch.autocast(device.type, torch.bfloat16) if is_mixed else nullcontext()
        on_gpu = device.type == "cuda"
        self._generator = torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator

    def minibatches(self, steps: Sequence[Indices]) -> Iterator[list[Minibatch]]:
        """This rank's work in each step, from the rows of each step."""
        rank, count = self.team.ranks.rank, self.team.ranks.count
        own = [[run[rank::count] for run in cut(rows, self.batch_size) if len(run) > rank] for rows in steps]
        batches = self.stager.batches(list(chain.from_iterable(own)))
        for rows, parts in zip(steps, own, strict=True):
            yield [Minibatch(next(batches), self._shares(part, rows)) for part in parts]

    def update(self, minibatches: list[Minibatch], step: int, lr: float) -> float:
        """Take step number `step`, from 0, and give the mean loss."""
        loss = self.team.combine(
            self.optimizer.gradient, self._find_gradient(minibatches, step), self._tracked
        )
        norm = math.sqrt(self.optimizer.gradient.dot(self.optimizer.gradient).item())
        if not math.isfinite(loss + norm):  # the weights are still those that gave it, so it can be traced
            self._find_gradient(minibatches, step, require_finite)
            names = listing(output.name for output in self.objective.outputs.values())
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
        ranks = self.team.ranks
        # Each step has a seed of its own, so the random state never needs saving.
        self._generator.manual_seed(
            (self.train.seed * SEED_SPACING + step * ranks.count + ranks.rank) % 2**63
        )
        if not minibatches:
            self.optimizer.gradient.zero_()
        total = 0.0
        for index, (batch, shares) in enumerate(minibatches):
            with self._precision:
                values = self.stager.run_rest(self.augment(batch), observe)
                loss = self.objective.loss(values, batch.targets, shares)
            self.optimizer.add_gradient(loss, first=index == 0)
            total += loss.item()
        return total

    def _shares(self, part: Indices, rows: Indices) -> dict[str, float] | None:
        """How much of each target's mean loss over `rows` comes from `part`, counting steps and class weights."""
        if len(part) == len(rows):
            return None
        shares = {}
        for name, output in self.objective.outputs.items():
            own, whole = (values_of(self.stager.samples.targets[name][each]) for each in (part, rows))
            if output.class_weights is None:
                shares[name] = len(own) / max(len(whole), 1)
            else:
                weights = output.class_weights.cpu().numpy()
                shares[name] = float(weights[own].sum() / (weights[whole].sum() or 1))
        return shares


def _tracked(network: Network) -> list[torch.Tensor]:
    """What layers change by themselves as they train."""
    return [
        network.weights(node.name)[name]
        for node in network.graph.pruned()
        for name, param in node.params.items()
        if not node.frozen and (param.role == "tracked" or isinstance(node.layer, FakeQuantize))
    ]


def _trainable(network: Network) -> dict[str, nn.Parameter]:
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned()
        for name, tensor in network.weights(node.name).items()
        if isinstance(tensor, nn.Parameter) and tensor.requires_grad
    }
