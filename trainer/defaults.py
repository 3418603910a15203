"""The network and the training budget that suit a dataset, for what the user leaves unsaid."""

import math
from typing import Any

from trainer.config.groups import packaged
from trainer.data.dataset import Dataset


def default_layers(dataset: Dataset) -> list[Any]:
    layers: list[Any] = packaged("network", "mlp")["layers"]
    return layers


def default_batch_size(dataset: Dataset) -> int:
    """About 32 steps in an epoch of a small table, in a power of two from 16 to 256."""
    return min(max(2 ** round(math.log2(len(dataset.splits["train"]) / 32)), 16), 256)


def default_epochs(dataset: Dataset) -> int:
    steps_per_epoch = math.ceil(len(dataset.splits["train"]) / default_batch_size(dataset))
    return min(max(round(3000 / steps_per_epoch), 5), 40)
