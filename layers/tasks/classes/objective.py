import math
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.runtime.objective import Objective
from layers.tasks.classes.base import SMALLEST_PRIOR
from layers.tasks.classes.spec import Classes


class ClassesObjective(Objective[Classes], of=Classes):
    """The cross-entropy loss. Targets are class indices, and predictions are `(entries, classes)` of probabilities."""

    _counts: Tensor | float = 0.0

    def __init__(self, task: Classes, statistics: Mapping[str, Tensor]) -> None:
        super().__init__(task, statistics)
        needs_prior = "prior" in statistics and (
            task.options.class_weights or task.decision.is_balanced or task.decision.threshold is not None
        )
        self._prior: list[float] = statistics["prior"].tolist() if needs_prior else []
        """Each class's share in training, as plain numbers, since a traced program cannot read a tensor."""
        self.class_weights = self._compute_from_prior(task.compute_class_weights)
        self._divisors = self._compute_from_prior(task.compute_divisors)
        self._answer_weights = self._compute_from_prior(task.compute_answer_weights)

    def _compute_from_prior(self, compute: Callable[[list[float]], list[float] | None]) -> Tensor | None:
        values = compute(self._prior) if self._prior else None
        return None if values is None else self.statistics["prior"].new_tensor(values)

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._counts = self._counts + torch.bincount(target, weights, minlength=self.task.width)

    def estimate(self) -> dict[str, Tensor]:
        counts = torch.as_tensor(self._counts)
        return {"prior": counts / counts.sum()}

    def constant_output(self) -> Tensor:
        logits = self.statistics["prior"].clamp(min=SMALLEST_PRIOR).log()
        if self._divisors is None or not self.task.decision.calibrate:
            return logits
        return logits + self._divisors.log()

    def can_learn(self, target: Tensor) -> Tensor:
        """Mark the entries whose class training saw. Other classes have codes above the known ones."""
        return target < self.task.width

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        weights = None if self.class_weights is None else self.class_weights.to(y)
        smoothing = self.task.options.label_smoothing
        return F.cross_entropy(y, target, weights, reduction="none", label_smoothing=smoothing)

    def loss_weights(self, target: Tensor) -> Tensor | None:
        return None if self.class_weights is None else self.class_weights[target]

    def predict(self, y: Tensor) -> Tensor:
        logits = y.double() if self._divisors is None else y.double() - self._divisors.log()
        return logits.softmax(1)

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        scores = predicted if self._answer_weights is None else predicted * self._answer_weights
        if (threshold := self.statistics.get("threshold")) is not None:
            is_positive = torch.arange(self.task.width).eq(self.task.find_positive(self._prior) or 0)
            scores = torch.where(
                is_positive, torch.where(predicted >= threshold, math.inf, -math.inf), scores
            )
        return [predicted, scores.argmax(1)]

    def average(self, members: Tensor) -> Tensor:
        """Average an ensemble's members as probabilities, and give the logarithms of the mean."""
        return members.log_softmax(-1).logsumexp(-2) - math.log(members.shape[-2])
