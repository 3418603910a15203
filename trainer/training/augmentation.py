"""Random changes to a training batch, all drawn from torch's generator."""

from dataclasses import replace

import torch
from torch import Tensor

from layers.graph import Graph
from layers.runtime.batch import Batch
from trainer.config.data import AugmentConfig
from trainer.dataset.encoding import Encoding


class Augmentation:
    def __init__(self, config: AugmentConfig | None, encoding: Encoding, graph: Graph) -> None:
        config = config or AugmentConfig()
        self.mixup = config.mixup
        self._changes = {
            each.name: change for each in encoding.inputs if (change := each.augmentation(config))
        }
        self._given_back = {name: target.source for name, target in graph.targets.items() if target.source}

    def __bool__(self) -> bool:
        return bool(self._changes or self.mixup)

    def __call__(self, batch: Batch) -> list[tuple[float, Batch]]:
        """The changed batch with each set of targets that it stands for, and that set's share of the loss."""
        if not self:
            return [(1.0, batch)]
        inputs = {
            **batch.inputs,
            **{name: change(batch.inputs[name]) for name, change in self._changes.items()},
        }
        if not self.mixup:
            return [(1.0, self._with_inputs(batch, inputs))]
        share = float(torch.distributions.Beta(self.mixup, self.mixup).sample())
        partners = torch.randperm(batch.size)
        inputs = {name: share * x.float() + (1 - share) * x[partners].float() for name, x in inputs.items()}
        other = replace(
            batch,
            targets={name: values[partners] for name, values in batch.targets.items()},
            target_weights={name: values[partners] for name, values in batch.target_weights.items()},
        )
        return [(share, self._with_inputs(batch, inputs)), (1 - share, self._with_inputs(other, inputs))]

    def _with_inputs(self, batch: Batch, inputs: dict[str, Tensor]) -> Batch:
        """A target that is an input changes with it."""
        targets = {**batch.targets, **{name: inputs[source] for name, source in self._given_back.items()}}
        return replace(batch, inputs=inputs, targets=targets)
