"""What a training peer is told and what it answers. Needs only NumPy, so either environment can import it."""

import json
import sys
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

import numpy as np

NO_TAG = -1
"""The label of a padding step."""


class Split(NamedTuple):
    """Samples that are ready for a network. Sequences are padded with zeros to the longest of the split."""

    x: np.ndarray
    y: np.ndarray
    lengths: np.ndarray | None = None

    def save(self, path: str) -> None:
        np.savez(path, **{name: array for name, array in self._asdict().items() if array is not None})

    @classmethod
    def load(cls, path: str) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)


@dataclass
class Job:
    """One training run. It travels as JSON in the peer's first argument."""

    network: str
    train: str
    validation: str
    features: int
    """Columns, channels or vocabulary size, as the network's first layer needs."""
    classes: int
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    seed: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_command_line(cls) -> Self:
        return cls(**json.loads(sys.argv[1]))


class Epoch(NamedTuple):
    training_seconds: float
    validation_accuracy: float


def report(epochs: list[Epoch], samples_per_epoch: int) -> None:
    """Print the run's figures as a line of JSON: speed over all epochs, and the best epoch's accuracy."""
    seconds = sum(epoch.training_seconds for epoch in epochs)
    figures = {
        "samples_per_second": samples_per_epoch * len(epochs) / seconds,
        "accuracy": max(epoch.validation_accuracy for epoch in epochs),
    }
    print(json.dumps(figures))
