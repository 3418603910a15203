"""The gradient of an optimizer step, by autograd or by native programs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from layers.runtime.batch import Batch
from trainer.training.datamodule import TrainingBatch
from trainer.training.loss import StepLoss, attach_gradients

if TYPE_CHECKING:
    from layers.native.step import NativeStep


class Gradients:
    """Computes a step's gradients with autograd.

    They are stored in one flat buffer, so that summing, checking and clipping each take a single kernel.
    """

    def __init__(self, loss: StepLoss, weights: Mapping[str, Tensor]) -> None:
        self.loss = loss
        self.weights = tuple(weights.values())
        self.flat = torch.cat([torch.zeros_like(each).flatten() for each in self.weights])
        parts = self.flat.split([each.numel() for each in self.weights])
        self.views = {name: part.view(weights[name].shape) for name, part in zip(weights, parts, strict=True)}
        self._one = self.flat.new_ones(())

    def find(self, step: TrainingBatch) -> Tensor | float:
        """Fill the buffer with the step's gradients, and give this process's part of the loss."""
        total: Tensor | float = 0.0
        views = list(self.views.values())
        if not step.minibatches:
            self.flat.zero_()
        for index, part in enumerate(self.loss.parts(step)):
            found = _run_backward(part, self._one, self.weights)
            filled = [
                torch.zeros_like(view) if each is None else each
                for each, view in zip(found, views, strict=True)
            ]
            (torch._foreach_add_ if index else torch._foreach_copy_)(views, filled)
            total = total + part.detach().double() if index else part.detach()
        return total


class NativeGradients(Gradients):
    """Finds a step's gradients with native programs, one for each batch size."""

    def __init__(self, loss: StepLoss, weights: Mapping[str, Tensor]) -> None:
        super().__init__(loss, weights)
        self._steps: dict[int, NativeStep] = {}
        self._made_for = self._describe_weights()

    def _describe_weights(self) -> list[tuple[int, bool]]:
        return [(each.data_ptr(), each.requires_grad) for each in self.loss.network.parameters()]

    @property
    def is_current(self) -> bool:
        """Whether the programs still fit the network. A callback may freeze or replace weights, and a Trainer change
        precision.
        """
        return self._describe_weights() == self._made_for and not torch.is_autocast_enabled("cpu")

    def program_for(self, batch: Batch) -> "NativeStep":
        if batch.size not in self._steps:
            from layers.native.step import NativeStep

            self._steps[batch.size] = NativeStep(self.loss.network, batch, self.views)
        return self._steps[batch.size]

    def find(self, step: TrainingBatch) -> float:
        factors, total = self.loss.begin(step), 0.0
        if not step.minibatches:
            self.flat.zero_()
        for index, batch in enumerate(step.minibatches):
            earlier = self.flat.clone() if index else None
            total += self.program_for(batch)(batch, factors)
            if earlier is not None:
                self.flat.add_(earlier)
        return total

    def whole(self, step: TrainingBatch) -> Tensor:
        """This process's part of a step's loss, as a tensor on which Lightning can call `backward`."""
        total = torch.tensor(self.find(step), dtype=torch.float64)
        return attach_gradients(total, self.weights, list(self.views.values()))


def _run_backward(loss: Tensor, one: Tensor, weights: tuple[Tensor, ...]) -> Sequence[Tensor | None]:
    """`torch.autograd.grad` without the checks of its arguments, which take a twentieth of a small network's step."""
    engine: Any = torch.autograd.Variable._execution_engine
    found: Sequence[Tensor | None] = engine.run_backward(
        (loss,), (one,), keep_graph=False, create_graph=False, inputs=weights, allow_unreachable=True
    )
    return found
