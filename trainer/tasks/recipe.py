"""What a kind of target contributes to a job's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trainer.tasks.table_recipe import TableRecipe


@dataclass(frozen=True)
class Recipe:
    """The default training settings that a target asks for. The user's own settings replace them."""

    largest_batch: int = 256
    """The most samples in a default batch."""
    most_epochs: int = 40
    """The limit on the default number of epochs."""
    steps: int = 0
    """About how many optimizer steps the target needs, if that is more than its inputs do."""
    augmentation: Mapping[str, Any] = field(default_factory=dict)
    """Keys of `data.augment` for a default network. They replace the keys that the input encoders propose."""
    table: type[TableRecipe] = TableRecipe
    """The class that designs the default network for a table. It is used only if all the targets name the same one."""
    train: Mapping[str, Any] = field(default_factory=dict)
    """Keys of `train`, for use when the target's encoder supplies the default network."""
    optimizer: Mapping[str, Any] = field(default_factory=dict)
    """Options of AdamW, for use when the target's encoder supplies the default network."""
    averages_weights: bool = False
    """Whether the target's default network is trained with `train.ema`, which evens out the luck of the best epoch."""
