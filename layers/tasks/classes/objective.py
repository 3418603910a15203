import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.objective import Objective
from layers.tasks.classes.spec import Classes

SMALLEST_PRIOR = 1e-6


class ClassesObjective(Objective[Classes], of=Classes):
    """Targets are class indices, and predictions `(entries, classes)` of probabilities."""

    _counts: Tensor | float = 0.0

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._counts = self._counts + torch.bincount(target, weights, minlength=self.task.width)

    def estimate(self) -> dict[str, Tensor]:
        counts = torch.as_tensor(self._counts)
        return {"prior": counts / counts.sum()}

    def constant_output(self) -> Tensor:
        return self.statistics["prior"].clamp(min=SMALLEST_PRIOR).log()

    @cached_property
    def class_weights(self) -> Tensor | None:
        weights, prior = self.task.loss.class_weights, self.statistics["prior"]
        if weights is None:
            return None
        if isinstance(weights, dict):
            return prior.new_tensor([weights.get(label, 1.0) for label in self.task.target.labels])
        return 1 / (len(prior) * prior.clamp(min=SMALLEST_PRIOR))

    def can_learn(self, target: Tensor) -> Tensor:
        """A label that training never saw comes after the known ones."""
        return target < self.task.width

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        weights = None if self.class_weights is None else self.class_weights.to(y)
        smoothing = self.task.loss.label_smoothing
        return F.cross_entropy(y, target, weights, reduction="none", label_smoothing=smoothing)

    def loss_weights(self, target: Tensor) -> Tensor | None:
        return None if self.class_weights is None else self.class_weights[target]

    def predict(self, y: Tensor) -> Tensor:
        return y.double().softmax(1)

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, predicted.argmax(1)]

    def average(self, members: Tensor) -> Tensor:
        """The logarithm of the members' mean probability."""
        return members.log_softmax(-1).logsumexp(-2) - math.log(members.shape[-2])
