from functools import cached_property

import torch.nn.functional as F
from torch import Tensor

from layers.runtime.objective import Objective
from layers.runtime.statistics import Moments
from layers.tasks.classes.base import SMALLEST_PRIOR
from layers.tasks.labels.spec import Labels


class LabelsObjective(Objective[Labels], of=Labels):
    """Binary cross-entropy. Targets are truth values and predictions are probabilities, both `(entries, labels)`.

    Labels that training never saw come in further columns of the target, and stay out of the loss.
    """

    @cached_property
    def _moments(self) -> Moments:
        return Moments()

    def observe(self, target: Tensor, weights: Tensor) -> None:
        self._moments.add(target[:, : self.task.width], weights)

    def estimate(self) -> dict[str, Tensor]:
        return {"prior": self._moments.mean}

    def constant_output(self) -> Tensor:
        return self.statistics["prior"].logit(SMALLEST_PRIOR)

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        return target[:, : self.task.width].to(y.dtype)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        wanted = self.loss_target(y, target)
        if smoothing := self.task.options.label_smoothing:
            wanted = wanted * (1 - smoothing) + smoothing / 2
        return F.binary_cross_entropy_with_logits(y, wanted, reduction="none").mean(1)

    def predict(self, y: Tensor) -> Tensor:
        return y.double().sigmoid()

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        return [predicted, predicted >= self.statistics["threshold"]]
