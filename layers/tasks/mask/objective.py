import math

import torch
import torch.nn.functional as F
from torch import Tensor

from layers.tasks.classes.objective import ClassesObjective
from layers.tasks.mask.spec import IGNORED, Mask

TORCH_IGNORED = -100
"""The default `ignore_index` of torch's losses."""
DICE_SMOOTHING = 1.0
"""Added to the numerator and denominator of the Dice score, so that a class neither present nor predicted scores 1."""


class MaskObjective(ClassesObjective, of=Mask):
    """Losses on masks. Targets are `(entries, height, width)` of codes, and predictions `(entries, classes, height,
    width)`.

    An image counts in the loss by its share of pixels that are not ignored, so every pixel counts alike.
    """

    task: Mask

    @property
    def _classes(self) -> int:
        return len(self.task.target.labels)

    def observe(self, target: Tensor, weights: Tensor) -> None:
        codes = target.flatten(1).long()
        counts = torch.bincount(codes.flatten(), weights.repeat_interleave(codes.shape[1]), IGNORED)
        self._counts = self._counts + counts[: self._classes]

    def starting_bias(self) -> Tensor:
        return super().constant_output()

    def constant_output(self) -> Tensor:
        return self.starting_bias().repeat_interleave(math.prod(self.task.target.shape))

    def can_learn(self, target: Tensor) -> Tensor:
        """Accept every image, since pixels of a class that training never saw are left out one by one."""
        return torch.ones(len(target), dtype=torch.bool, device=target.device)

    def loss_input(self, y: Tensor) -> Tensor:
        return y.reshape(-1, *self.task.shape)

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        return target.long().masked_fill(target >= self._classes, TORCH_IGNORED)

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        logits, codes = self.loss_input(y), self.loss_target(y, target)
        if self.task.loss.type == "cross_entropy":
            return self._compute_cross_entropy(logits, codes)
        dice = _compute_dice_loss(logits, codes) * self._weigh_images(target).to(y.dtype)
        return dice if self.task.loss.type == "dice" else dice + self._compute_cross_entropy(logits, codes)

    def _compute_cross_entropy(self, logits: Tensor, codes: Tensor) -> Tensor:
        return super().losses(logits, codes).mean((1, 2))

    def loss_weights(self, target: Tensor) -> Tensor | None:
        return self._weigh_images(target) if self.task.loss.own is None else None

    def _weigh_images(self, target: Tensor) -> Tensor:
        """Give the mean weight of each image's pixels, as `(entries,)`. An ignored pixel weighs 0."""
        if self.class_weights is None:
            return (target < self._classes).double().mean((1, 2))
        return F.pad(self.class_weights, (0, IGNORED + 1 - self._classes))[target.long()].mean((1, 2))

    def predict(self, y: Tensor) -> Tensor:
        return super().predict(self.loss_input(y))


def _compute_dice_loss(logits: Tensor, codes: Tensor) -> Tensor:
    """Give 1 minus the soft Dice score of each image, averaged over the classes, as `(entries,)`."""
    truth = codes[:, None] == torch.arange(logits.shape[1], device=codes.device)[:, None, None]
    probabilities = logits.softmax(1) * (codes != TORCH_IGNORED)[:, None]
    overlap, total = (probabilities * truth).sum((2, 3)), probabilities.sum((2, 3)) + truth.sum((2, 3))
    scores: Tensor = (2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)
    return 1 - scores.mean(1)
