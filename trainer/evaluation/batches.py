"""From encoded samples to the tensors of a batch."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from layers.runtime.batch import Batch, Steps
from trainer.data.rows import Indices, Ragged, Samples, Split, values_of

INFERENCE_ROWS = 4096
INFERENCE_VALUES = 100_000
"""The input values in one batch. Activations are a multiple of them, and run fastest while they fit in cache."""


def make_batch(samples: Samples, rows: Indices, device: torch.device) -> Batch:
    inputs, steps = {}, {}
    for name, field in samples.inputs.items():
        taken = field[rows]
        inputs[name] = torch.from_numpy(values_of(taken)).to(device)
        if isinstance(taken, Ragged):
            inputs[name] = inputs[name].unsqueeze(1)
            steps[name] = Steps(torch.from_numpy(taken.lengths), device)
    targets: dict[str, Tensor] = {
        name: torch.from_numpy(values_of(field[rows])).to(device) for name, field in samples.targets.items()
    }
    return Batch(len(rows), inputs, steps, targets)


def inference_rows(split: Split) -> list[Indices]:
    """The split in order, cut into batches that depend on the data alone."""
    sizes = np.zeros(len(split))
    for field in split.samples.inputs.values():
        per_entry = math.prod(values_of(field).shape[1:])
        sizes += field.lengths[split.rows] * max(per_entry, 16) if isinstance(field, Ragged) else per_entry
    numbers = np.cumsum(np.maximum(sizes, INFERENCE_VALUES / INFERENCE_ROWS)) // INFERENCE_VALUES
    return np.split(split.rows, np.flatnonzero(np.diff(numbers)) + 1)


class InferenceBatches:
    """The batches of a split, for any number of passes."""

    def __init__(self, split: Split, device: torch.device) -> None:
        self.split = split
        self.device = device

    def __iter__(self) -> Iterator[Batch]:
        return (make_batch(self.split.samples, rows, self.device) for rows in inference_rows(self.split))
