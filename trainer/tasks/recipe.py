"""What a kind of target contributes to a job's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainer.tasks.table_recipe import TableRecipe


@dataclass(frozen=True)
class Recipe:
    largest_batch: int = 256
    """The most samples in a default batch."""
    most_epochs: int = 40
    """The limit on the default number of epochs."""
    augmentation: Mapping[str, Any] = field(default_factory=dict)
    """Keys of `data.augment` for a default network, which replace those of the inputs."""
    table: type[TableRecipe] = TableRecipe
    """Decides the default network for a table, if all the targets agree on it."""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Keys of `train` that suit the target's own `default_network`."""
    optimizer: Mapping[str, Any] = field(default_factory=dict)
    """Options of AdamW that suit the target's own `default_network`."""
    averages_weights: bool = False
    """Whether that network gets a `train.ema`, which evens out the luck of the best epoch."""
