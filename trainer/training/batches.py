"""Making the training batches of an epoch: on the host, or from rows that are kept on the GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from layers.runtime.batch import Batch
from trainer.data.rows import Indices, Ragged, values_of
from trainer.dataset.row_sampler import RowSampler
from trainer.dataset.sampler import Sampler
from trainer.inference.predictor import make_batch

BatchSource = Callable[[Sequence[Indices]], Iterator[Batch]]
RESIDENT_SHARE = 0.25
"""The share of the GPU's free memory that the training rows may take. The rest is left to the network."""


def make_batch_source(sampler: Sampler, device: torch.device) -> BatchSource:
    """Make a function that turns arrays of sample indices into batches, one for each array.

    The training rows are kept on the GPU if they have a fixed size and fit there.
    """
    samples = sampler.split.samples
    fields = [*samples.inputs.values(), *samples.targets.values()]
    are_plain_rows = type(sampler) is RowSampler and not any(isinstance(field, Ragged) for field in fields)
    if device.type == "cuda" and are_plain_rows:
        free, _ = torch.cuda.mem_get_info(device)
        if sum(values_of(field).nbytes for field in fields) <= RESIDENT_SHARE * free:
            return ResidentRows(make_batch(samples, device), device)
    return lambda runs: (make_batch(sampler.take(indices), device) for indices in runs)


class ResidentRows:
    """Makes batches from training rows that are all on the GPU."""

    def __init__(self, everything: Batch, device: torch.device) -> None:
        self.everything = everything
        self.device = device

    def __call__(self, runs: Sequence[Indices]) -> Iterator[Batch]:
        """Give a batch for each array of sample indices. All the indices go to the device in one copy."""
        whole = self.everything
        indices = torch.from_numpy(np.concatenate([np.empty(0, int), *runs])).to(self.device)
        for rows in indices.split(list(map(len, runs))):
            yield Batch(
                len(rows),
                _take(whole.inputs, rows),
                targets=_take(whole.targets, rows),
                weights=None if whole.weights is None else whole.weights[rows],
                target_weights=_take(whole.target_weights, rows),
            )


def _take(tensors: Mapping[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    return {name: tensor[rows] for name, tensor in tensors.items()}
