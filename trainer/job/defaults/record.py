"""All the defaults of a job as one record, and how they fill a run's settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from layers.base import CostlyLayer
from layers.options import Options
from trainer.config.composition import Composition
from trainer.config.optimization import AdamW
from trainer.inputs.base import Layers
from trainer.job import Job

S = TypeVar("S", bound=Options)


@dataclass(frozen=True)
class Defaults:
    """The default settings of a job. Each applies only where the user has set nothing."""

    batch_size: int
    epochs: int
    fine_tuning_epochs: int
    """The default number of epochs for a network that trains a pretrained model."""
    layers: Layers | None = None
    """The default network, or None if the user has written one."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """Settings of `data` that go with the default network."""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Settings of `train` that go with the default network. They take precedence over `batch_size` and `epochs`."""
    optimizer: Mapping[str, Any] = field(default_factory=dict)
    """Options of AdamW that go with the default network."""
    averages_weights: bool = False
    """Whether to set `train.ema`, to a decay that suits the length of the run."""
    hints: Sequence[str] = ()
    """Notes on what would probably do better than the defaults."""

    def fill_settings(self, composition: Composition) -> Composition:
        """Fill in the defaults that can be known before the network is wired."""
        config = composition.config
        train = _fill_unsaid(config.train, self.train)
        is_adamw = isinstance(config.optimizer, AdamW)
        changes = {
            "data": config.data.clone(**self.data),
            "train": train.clone(batch_size=train.batch_size or self.batch_size),
            "optimizer": _fill_unsaid(config.optimizer, self.optimizer) if is_adamw else config.optimizer,
        }
        composition = replace(composition, config=config.model_copy(update=changes))
        return composition if self.layers is None else composition.fill_layers(self.layers)

    def fill_length(self, job: Job) -> Job:
        """Set the epochs and the moving average, which depend on the wired network."""
        train = job.config.train
        if not job.needs_training:
            return job.change_train(epochs=1)
        is_fine_tuning = any(isinstance(node.layer, CostlyLayer) and not node.frozen for node in job.graph)
        usual = self.fine_tuning_epochs if is_fine_tuning else self.epochs
        for_max_steps = math.ceil((train.max_steps or 0) / (job.steps_per_epoch * job.epochs_per_pass))
        job = job.change_train(epochs=train.epochs or for_max_steps or usual)
        return job.change_train(ema=choose_ema(job.total_steps)) if self.averages_weights else job


def choose_ema(steps: int) -> float | None:
    """Choose the decay of a moving average that spans about a fifteenth of `steps`. A very short run gets None."""
    return round(min(1 - 15 / steps, 0.999), 4) if steps > 15 else None


def _fill_unsaid(section: S, options: Mapping[str, Any]) -> S:
    return section.clone(
        **{key: value for key, value in options.items() if key not in section.model_fields_set}
    )
