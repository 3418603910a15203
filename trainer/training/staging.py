"""Running the layers that training never changes on many steps' rows at once.

In a small network they take a fifth of each step, nearly all of it overhead for each call.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor

from layers.passes.hoisting import hoisted
from layers.runtime.batch import Batch
from layers.runtime.network import Network
from layers.runtime.plan import Observer
from layers.shapes import fixed
from trainer.data.rows import Array, Indices, Samples
from trainer.evaluation.batches import make_batch

STAGED_VALUES = 400_000


class Stager:
    def __init__(self, network: Network, samples: Samples) -> None:
        self.samples = samples
        self.device = network.device
        environment = network.environment
        is_watched = environment.trace_level > 0 or environment.track_gap_nans
        parts = None if is_watched or self.device.type != "cpu" else hoisted(network.graph)
        self._first = None if parts is None else network.plan(parts[0], training=True)
        self.run_rest: Callable[[Batch, Observer | None], dict[str, Tensor]] = (
            network.run if parts is None else network.plan(parts[1], training=True).run
        )
        """Takes a batch of the samples that `stage` gives."""

    def stage(self, steps: Sequence[Indices]) -> Iterator[tuple[Samples, Indices]]:
        """For each step, some samples and its rows among them."""
        if self._first is None or not steps:
            yield from ((self.samples, rows) for rows in steps)
            return
        graph = self._first.graph
        width = sum(math.prod(fixed(graph[name].shape)) for name in graph.outputs.values())
        count = max(STAGED_VALUES // (max(width, 1) * len(steps[0])), 1)
        for start in range(0, len(steps), count):
            group = steps[start : start + count]
            batch = make_batch(self.samples, np.concatenate(group), self.device)
            staged = Samples(batch.size, _arrays(self._first.run(batch)), _arrays(batch.targets))
            ends = np.cumsum([len(rows) for rows in group])
            yield from ((staged, rows) for rows in np.split(np.arange(batch.size), ends[:-1]))


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
