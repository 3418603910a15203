"""One weight update: accumulation, clipping and the step itself."""

import math
from contextlib import nullcontext

import torch
from torch import nn

from layers.runtime.diagnostics import NonFiniteError, require_finite
from layers.runtime.network import Network
from layers.runtime.objective import Objective
from layers.runtime.plan import Observer
from trainer.config.data import AugmentConfig
from trainer.data.rows import Indices
from trainer.evaluation.batches import make_batch
from trainer.job import Job
from trainer.training.augmentation import Augmenter
from trainer.training.optimizer import FlatOptimizer
from trainer.training.order import cut


class Updater:
    """Make it once the network is precomputed and on its device, and call it in training mode."""

    def __init__(self, network: Network, job: Job) -> None:
        self.network = network
        self.device = network.device
        self.train = job.config.train
        self.batch_size = job.batch_size
        self.samples = job.dataset.splits["train"].samples
        self.augment = Augmenter(job.dataset.encoding, job.config.data.augment or AugmentConfig())
        self.objective = Objective(network)
        self.optimizer = FlatOptimizer(_trainable(network), job.config.optimizer)
        is_mixed = self.train.precision == "bf16"
        self._precision = torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext()
        on_gpu = self.device.type == "cuda"
        self._generator = (
            torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
        )

    def update(self, rows: Indices, step: int, lr: float) -> float:
        """Take step number `step`, from 0, on `rows`, and give their mean loss."""
        loss = self._find_gradient(rows, step)
        norm = torch.linalg.vector_norm(self.optimizer.gradient).item()
        if not math.isfinite(loss + norm):
            self._find_gradient(rows, step, require_finite)
            raise NonFiniteError(f"the {'gradient' if math.isfinite(loss) else 'loss'} is not finite")
        if self.train.clip_norm is not None and norm > self.train.clip_norm:
            self.optimizer.gradient.mul_(self.train.clip_norm / (norm + 1e-6))
        self.optimizer.step(lr, step + 1)
        return loss

    def _find_gradient(self, rows: Indices, step: int, observe: Observer | None = None) -> float:
        # Each step has a seed of its own, so the random state never needs saving.
        self._generator.manual_seed(hash((self.train.seed, step)) % 2**63)
        total = 0.0
        for index, part in enumerate(cut(rows, self.batch_size)):
            batch = self.augment(make_batch(self.samples, part, self.device))
            with self._precision:
                loss = self.objective.loss(self.network.run(batch, observe), batch.targets)
            if len(part) < len(rows):
                loss = loss * (len(part) / len(rows))
            self.optimizer.add_gradient(loss, first=index == 0)
            total += loss.item()
        return total


def _trainable(network: Network) -> dict[str, nn.Parameter]:
    return {
        f"{node.name}.{name}": tensor
        for node in network.graph.pruned()
        for name, tensor in network.weights(node.name).items()
        if isinstance(tensor, nn.Parameter) and tensor.requires_grad
    }
