"""Running the layers that training never changes on many batches at once.

In a small network they take a fifth of each step, nearly all of it overhead for each call.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from torch import Tensor

from layers.passes.hoisting import hoisted
from layers.runtime.batch import Batch
from layers.runtime.network import Network
from layers.runtime.plan import Observer, Plan
from layers.shapes import fixed
from trainer.data.rows import Indices, Samples
from trainer.evaluation.batches import make_batch

STAGED_VALUES = 1_000_000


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
        """Takes one of `batches`."""

    def batches(self, runs: Sequence[Indices]) -> Iterator[Batch]:
        """One for each run of rows."""
        if self._first is None:
            return (make_batch(self.samples, rows, self.device) for rows in runs)
        return self._staged(self._first, runs)

    def _staged(self, first: Plan, runs: Sequence[Indices]) -> Iterator[Batch]:
        width = sum(math.prod(fixed(first.graph[name].shape)) for name in first.graph.outputs.values())
        count = max(STAGED_VALUES // max(width * max(map(len, runs), default=0), 1), 1)
        for start in range(0, len(runs), count):
            group = runs[start : start + count]
            whole, sizes = make_batch(self.samples, np.concatenate(group), self.device), list(map(len, group))
            inputs = {name: values.split(sizes) for name, values in first.run(whole).items()}
            targets = {name: values.split(sizes) for name, values in whole.targets.items()}
            for index, size in enumerate(sizes):
                # A view's alignment depends on its place in the group, and the last bits of a product may too.
                own = {name: parts[index].clone() for name, parts in inputs.items()}
                yield Batch(size, own, targets={name: parts[index] for name, parts in targets.items()})
