"""Random changes to a training batch, which all follow from torch's generator."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from layers.graph import Graph
from layers.runtime.batch import Batch
from trainer.config.data import AugmentConfig
from trainer.dataset.encoding import Encoding
from trainer.inputs.abilities import CanBeWarped, ChangesLengths, Warp
from trainer.job.own_code import find_augmented_fields
from trainer.tasks.abilities import LiesOverImage
from trainer.training.own_augmentation import OwnChange

LossShares = list[tuple[float, Tensor]]
"""The target tensors that an output is compared with, each with its fraction of the loss.

With mixup, a class target has two: the sample's own class and that of the sample blended into it.
"""


def find_changed_inputs(config: AugmentConfig, encoding: Encoding) -> set[str]:
    """Name the inputs that `data.augment` changes. It runs none of the user's code."""
    built_in = {
        each.name
        for each in encoding.inputs
        if config.mixup
        or each.augmentation(config)
        or (isinstance(each, CanBeWarped) and each.geometric_augmentation(config))
        or (isinstance(each, ChangesLengths) and each.sequence_augmentation(config))
    }
    return built_in | {field.input for code in config.own for field in find_augmented_fields(code, encoding)}


class BatchAugmentation:
    """Applies `data.augment` to batches: it warps images with their masks, then changes values, then blends samples."""

    def __init__(
        self, config: AugmentConfig | None, encoding: Encoding, graph: Graph, own: Sequence[OwnChange] = ()
    ) -> None:
        """`own` holds the augmentations of `config.own`, which were built while their code was allowed."""
        config = config or AugmentConfig()
        self._own = own
        self._mixup = config.mixup
        movable = [each for each in encoding.inputs if isinstance(each, CanBeWarped)]
        self._draw_warp = {
            each.name: draw for each in movable if (draw := each.geometric_augmentation(config))
        }
        stretchable = [each for each in encoding.inputs if isinstance(each, ChangesLengths)]
        self._stretches = {
            each.name: stretch for each in stretchable if (stretch := each.sequence_augmentation(config))
        }
        self._changes = {
            each.name: change for each in encoding.inputs if (change := each.augmentation(config))
        }
        self._overlays = {
            each.name: each.overlay() for each in encoding.targets if isinstance(each, LiesOverImage)
        }
        self._targets = graph.targets

    def __bool__(self) -> bool:
        return bool(self._draw_warp or self._stretches or self._changes or self._own or self._mixup)

    def __call__(self, batch: Batch) -> tuple[Batch, dict[str, LossShares]]:
        """Give the augmented batch, and for each target the values to compare its output with."""
        if not self:
            return batch, {name: [(1.0, values)] for name, values in batch.targets.items()}
        inputs, targets = self._warp(batch)
        steps = dict(batch.steps)
        for name, stretch in self._stretches.items():
            inputs[name], steps[name] = stretch(inputs[name], steps[name])
        inputs |= {name: change(inputs[name]) for name, change in self._changes.items()}
        for own in self._own:
            own.apply(inputs, steps, batch)
        shares = {name: [(1.0, values)] for name, values in targets.items()}
        if self._mixup:
            mixup = Mixup(self._mixup, batch)
            inputs = {name: mixup.blend(values) for name, values in inputs.items()}
            for name, target in self._targets.items():
                values = targets[name]
                shares[name] = mixup.share_classes(values) if target.labels else [(1.0, mixup.blend(values))]
        for name, target in self._targets.items():
            if target.source:
                shares[name] = [(1.0, inputs[target.source])]
        return replace(batch, inputs=inputs, steps=steps, targets=targets), shares

    def _warp(self, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Apply random geometric transforms to a batch, and give its inputs and targets.

        If a target is a mask, input images of the same size get the same transform. They are assumed to show one scene,
        such as before and after a change.
        """
        inputs, targets = dict(batch.inputs), dict(batch.targets)
        warps: dict[Hashable, Warp] = {}
        for name, draw in self._draw_warp.items():
            scene = inputs[name].shape[2:] if self._overlays else name
            if scene not in warps:
                warps[scene] = draw(inputs[name])
            inputs[name] = warps[scene].move_input(inputs[name])
            for target, overlay in self._overlays.items():
                if overlay.input == name and target in targets:
                    targets[target] = warps[scene].move_overlay(targets[target], overlay.ignore_index)
        return inputs, targets


class Mixup:
    """Mixup for one batch: blends each sample with a random partner, which gets the smaller share.

    Partners are drawn in proportion to their sample weights, and a blend keeps the weight of its main sample. So a
    weight still acts like that many copies of a row, and a row of weight 0 has no effect.
    """

    def __init__(self, concentration: float, batch: Batch) -> None:
        share = float(torch.distributions.Beta(concentration, concentration).sample())
        self.partner_share = min(share, 1 - share)
        if batch.weights is None or not batch.weights.any():
            self.partners = torch.randperm(batch.size)
        else:
            self.partners = torch.multinomial(batch.weights.cpu(), batch.size, replacement=True)

    def blend(self, values: Tensor) -> Tensor:
        """Blend each sample's values with its partner's. Where the partner's value is missing, a sample keeps its
        own.
        """
        own = values if values.is_floating_point() else values.float()
        other = own[self.partners]
        return torch.where(other.isnan(), own, own.lerp(other, self.partner_share))

    def share_classes(self, classes: Tensor) -> LossShares:
        """Each sample's class and its partner's, with their shares of the loss, since classes cannot be blended."""
        return [(1 - self.partner_share, classes), (self.partner_share, classes[self.partners])]
