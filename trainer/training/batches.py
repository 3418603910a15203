"""Training batches as tensors: augmented, or with the layers that training never changes run on many at once.

In a small network those layers take a fifth of each step, nearly all of it overhead for each call.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from layers.passes.pipeline import hoisted
from layers.runtime.batch import Batch
from layers.runtime.network import Network
from layers.runtime.plan import Observer, Plan
from layers.shapes import fixed
from trainer.config.data import AugmentConfig
from trainer.data.rows import Indices
from trainer.evaluation.inference import make_batch
from trainer.job import Job
from trainer.samplers.base import sampler_for

STAGED_VALUES = 1_000_000


class BatchLoader:
    def __init__(self, network: Network, job: Job) -> None:
        self.sampler = sampler_for(job.dataset.splits["train"])
        self.device = network.device
        augment, environment = job.config.data.augment or AugmentConfig(), network.environment
        self._augmentations = {
            encoder.name: change
            for encoder in job.dataset.encoding.inputs
            if (change := encoder.augmentation(augment))
        }
        self._given_back = {
            name: target.source for name, target in network.graph.targets.items() if target.source
        }
        is_watched = environment.trace_level > 0 or environment.track_gap_nans
        can_hoist = self.device.type == "cpu" and not is_watched and not self._augmentations
        parts = hoisted(network.graph) if can_hoist else None
        self._first = None if parts is None else network.plan(parts[0], training=True)
        self.run_rest: Callable[[Batch, Observer | None], dict[str, Tensor]] = (
            network.run if parts is None else network.plan(parts[1], training=True).run
        )
        """Takes one of `batches`."""

    def batches(self, runs: Sequence[Indices]) -> Iterator[Batch]:
        """One for each run of samples."""
        if self._first is None:
            return (make_batch(self.sampler.take(indices), self.device) for indices in runs)
        return self._staged(self._first, runs)

    def targets(self, indices: Indices) -> Batch:
        """A batch without inputs."""
        return make_batch(self.sampler.take(indices, inputs=()), self.device)

    def augmented(self, batch: Batch) -> Batch:
        """Changed at random, by torch's generator. A target that is an input changes with it."""
        if not self._augmentations:
            return batch
        inputs = {
            **batch.inputs,
            **{name: change(batch.inputs[name]) for name, change in self._augmentations.items()},
        }
        targets = {**batch.targets, **{name: inputs[source] for name, source in self._given_back.items()}}
        return replace(batch, inputs=inputs, targets=targets)

    def _staged(self, first: Plan, runs: Sequence[Indices]) -> Iterator[Batch]:
        width = sum(math.prod(fixed(first.graph[name].shape)) for name in first.graph.outputs.values())
        count = max(STAGED_VALUES // max(width * max(map(len, runs), default=0), 1), 1)
        for start in range(0, len(runs), count):
            group = runs[start : start + count]
            whole, sizes = (
                make_batch(self.sampler.take(np.concatenate(group)), self.device),
                list(map(len, group)),
            )
            parts = (_split(each, sizes) for each in (first.run(whole), whole.targets, whole.target_weights))
            for size, inputs, targets, weights in zip(sizes, *parts, strict=True):
                # A view's alignment depends on its place in the group, and the last bits of a product may too.
                own = {name: values.clone() for name, values in inputs.items()}
                yield Batch(size, own, targets=targets, target_weights=weights)


def _split(tensors: Mapping[str, Tensor], sizes: list[int]) -> list[dict[str, Tensor]]:
    parts = {name: values.split(sizes) for name, values in tensors.items()}
    return [{name: each[index] for name, each in parts.items()} for index in range(len(sizes))]
