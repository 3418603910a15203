"""The loss of one optimizer step, in parts that add up over its minibatches and over the processes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from layers.errors import NonFiniteError, listing
from layers.runtime.batch import Batch
from layers.runtime.diagnostics import require_finite
from layers.runtime.heads import find_trained_outputs
from layers.runtime.loss_batch import LossBatch
from layers.runtime.network import Network
from layers.runtime.plan import Observer
from layers.tasks.base import BalanceableTask
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.training.augmentation import BatchAugmentation, LossShares
from trainer.training.datamodule import TrainingBatch
from trainer.training.own_augmentation import OwnChange
from trainer.training.precision import list_gaining_layers

SEED_SPACING = 2_654_435_761
"""The multiplier that turns a run's seed into the seed of its first training step.

It is odd and large, so that runs with neighbouring seeds share no dropout masks.
"""


class StepLoss:
    """Computes the loss of each optimizer step. Make it once the network is precomputed and on its device.

    Call its methods in training mode.
    """

    def __init__(
        self,
        network: Network,
        config: RunConfig,
        encoding: Encoding,
        rank: int = 0,
        world_size: int = 1,
        own_changes: Sequence[OwnChange] = (),
    ) -> None:
        self.network = network
        self.outputs = find_trained_outputs(network)
        self.augmentation = BatchAugmentation(config.data.augment, encoding, network.graph, own_changes)
        self.device = network.device
        self._logit_shifts = {
            name: torch.tensor(
                task.compute_logit_shifts(output.objective.statistics),
                dtype=network.dtype,
                device=self.device,
            )
            for name, output in self.outputs.items()
            if isinstance(task := output.layer.task, BalanceableTask) and task.decision.is_balanced
        }
        self._is_mixed = config.train.precision == "bf16"
        self._gaining = {node.name for node in list_gaining_layers(network.graph)}
        self._first_seed = config.train.seed * SEED_SPACING + rank
        self._world_size = world_size

    def parts(self, step: TrainingBatch, observe: Observer | None = None) -> Iterator[Tensor]:
        """Yield the loss of each minibatch of a step.

        Together they add up to the step's loss: the weighted sum of the targets' mean losses.
        """
        factors = self.begin(step)
        for minibatch in step.minibatches:
            batch, targets = self.augmentation(minibatch)
            # The few layers after a frozen encoder's stored outputs are faster in float32.
            is_mixed = self._is_mixed and not (self._gaining and self._gaining <= batch.inputs.keys())
            with torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext():
                loss = self._compute_part(batch, targets, factors, observe)
            yield loss

    def begin(self, step: TrainingBatch) -> dict[str, float]:
        """Seed torch for the step, and give for each target the factor that turns its sum of losses into its weighted
        mean.
        """
        on_gpu = self.device.type == "cuda"
        generator = torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator
        # Each step has a seed of its own, so the random state never needs saving.
        seed = (self._first_seed + step.number * self._world_size) % 2**63
        generator.manual_seed(seed)
        if on_gpu:
            torch.default_generator.manual_seed(seed)
        factors, whole = {}, step.whole
        for name, output in self.outputs.items():
            weight = output.loss_weight(whole.targets[name], whole.target_weights.get(name))
            factors[name] = output.layer.weight / (weight * output.layer.members) if weight else 0.0
        return factors

    def _compute_part(
        self,
        batch: Batch,
        targets: dict[str, LossShares],
        factors: dict[str, float],
        observe: Observer | None,
    ) -> Tensor:
        values, timelines = self.network.run_with_steps(batch, observe)
        terms = []
        for name, output in self.outputs.items():
            entries = output.entries(values[output.name])
            if name in self._logit_shifts:
                entries = entries + self._logit_shifts[name]
            weights, context = batch.target_weights.get(name), output.read_context(batch, values, timelines)
            for share, target in targets[name]:
                total = output.loss_sum(LossBatch(entries, target, weights, context))
                terms.append(total * (factors[name] * share))
        return sum(terms[1:], terms[0])

    def whole(self, step: TrainingBatch, parameters: Sequence[Tensor]) -> Tensor:
        """This process's loss for a step, summed over its minibatches. Only the last one's activations are kept for
        `backward`.
        """
        if len(step.minibatches) == 1:
            return next(self.parts(step))
        total, gradients = parameters[0].new_zeros(()), [torch.zeros_like(each) for each in parameters]
        for count, part in enumerate(self.parts(step), 1):
            if count == len(step.minibatches):
                return part + attach_gradients(total, parameters, gradients)
            total = total + part.detach()
            for gradient, found in zip(
                gradients, torch.autograd.grad(part, parameters, materialize_grads=True), strict=True
            ):
                gradient.add_(found)
        return attach_gradients(
            total, parameters, gradients
        )  # a small last batch has no row for this process

    def explain_divergence(
        self, step: TrainingBatch, loss: float, parameters: Sequence[Tensor]
    ) -> NonFiniteError:
        """Repeat a step to find why its loss or gradient is not finite. The weights must not have changed since.

        Raises `NonFiniteError` if one layer is at fault. Otherwise it returns that error for the caller to raise.
        """
        with torch.enable_grad():
            for part in self.parts(step, require_finite):
                torch.autograd.grad(part, parameters, allow_unused=True)
        names = listing(output.name for output in self.outputs.values())
        return NonFiniteError(f"the {'gradient' if math.isfinite(loss) else 'loss'} of {names} is not finite")


class _KnownGradients(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return value.clone()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(gradient * scale for gradient in context.gradients)


def attach_gradients(value: Tensor, parameters: Sequence[Tensor], gradients: list[Tensor]) -> Tensor:
    """Wrap `value` so that its backward pass gives `parameters` the `gradients` that were found already."""
    known: Tensor = _KnownGradients.apply(value, gradients, *parameters)
    return known
