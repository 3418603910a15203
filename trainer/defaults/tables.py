"""The default network for a table."""

from typing import Any

from trainer.config.groups import packaged
from trainer.data.dataset import Dataset


def table_layers(dataset: Dataset) -> list[Any]:
    layers: list[Any] = packaged("network", "mlp")["layers"]
    return layers
