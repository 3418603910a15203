"""Which samples each batch holds. That follows from the seed and the epoch, so it needs no saved state."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from layers.discovery import Registry
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Samples, Split, values_of

SAMPLERS: "Registry[Sampler]" = Registry(
    "sampler", "trainer/dataset/row_sampler.py", "trainer/tasks/*/sampler.py"
)

ROWS = "rows"
LENGTH_BLUR = 0.2
INFERENCE_ROWS = 4096
INFERENCE_VALUES = 100_000
"""The input values in one batch. Activations are a multiple of them, and run fastest while they fit in cache."""
OUTPUT_VALUES = 1_000_000
"""The predictions that are held at a time."""


class Sampler(ABC):
    """Cuts one split into samples, which it knows by index. Passing `name=` to a subclass registers it."""

    name: ClassVar[str]
    noun: ClassVar[str] = "rows"
    """What its samples are called."""

    def __init_subclass__(cls, name: str, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.name = name
        SAMPLERS.add(name, cls)

    def __init__(self, split: Split) -> None:
        self.split = split

    @classmethod
    @abstractmethod
    def suits(cls, data: DataConfig) -> bool: ...

    @property
    def indices(self) -> Indices:
        """All its samples, in order."""
        return self.split.rows

    @abstractmethod
    def take(self, indices: Indices, inputs: Collection[str] | None = None) -> Samples:
        """Those samples with their targets and weights, and with only these `inputs` if any are named."""

    @abstractmethod
    def steps(self, indices: Indices) -> Indices | None:
        """How many steps each sample has in all its sequences, if it has any."""

    @abstractmethod
    def sizes(self, indices: Indices) -> Array:
        """About how many input values each sample has."""

    def __len__(self) -> int:
        return len(self.indices)

    def context(self, indices: Indices) -> Mapping[str, Mapping[str, Array]]:
        """The `Samples.context` of those samples."""
        return {}

    def for_statistics(self) -> Split:
        """The samples to precompute on. Where they overlap, a few stand for all."""
        return self.split

    def stored_values(self) -> Iterator[Array]:
        """All that the samples are made of, piece by piece."""
        samples = self.split.samples
        fields = [*samples.inputs.values(), *samples.targets.values(), *samples.filled.values()]
        for field in fields if samples.weights is None else [*fields, samples.weights]:
            yield from map(values_of, self.split.pieces(field))

    @property
    def epoch_size(self) -> int:
        """How many samples an epoch has."""
        return len(self)

    def draw(self, random: np.random.Generator) -> Indices:
        """The samples of one epoch, in random order."""
        return random.permutation(self.indices)

    def steps_per_epoch(self, batch_size: int) -> int:
        return len(cut(np.arange(self.epoch_size), batch_size))

    def epoch(self, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        """The batches of one training epoch."""
        random = np.random.default_rng([seed, epoch])
        shuffled = self.draw(random)
        if (lengths := self.steps(shuffled)) is None:
            return cut(shuffled, batch_size)
        # Sequences of about one length share a batch, which saves padding. The blur varies who meets whom.
        blurred = lengths * random.uniform(1, 1 + LENGTH_BLUR, len(shuffled))
        batches = cut(shuffled[np.argsort(blurred, kind="stable")], batch_size)
        return [batches[index] for index in random.permutation(len(batches))]

    def batches(self, indices: Indices) -> list[Indices]:
        """For inferring: those samples in order, cut at places that depend on the data alone."""
        sizes = np.maximum(self.sizes(indices), INFERENCE_VALUES / INFERENCE_ROWS)
        return _cut_by_size(indices, sizes, INFERENCE_VALUES)

    def chunks(self, per_sample: int, per_step: int) -> list[Indices]:
        """All samples in order, in runs whose predictions, of that many values each, are small enough to hold."""
        steps = self.steps(self.indices)
        sizes = np.full(len(self), per_sample) + (0 if steps is None else per_step * steps)
        return _cut_by_size(self.indices, sizes, OUTPUT_VALUES)


def choose_sampler(data: DataConfig) -> type[Sampler]:
    """A sample for each row, unless another sampler suits the data."""
    others = (each for each in SAMPLERS.by_precedence() if each.name != ROWS and each.suits(data))
    return next(others, SAMPLERS[ROWS])


def sampler_for(split: Split) -> Sampler:
    return SAMPLERS.called(split.samples.sampler)(split)


def cut(indices: Indices, size: int) -> list[Indices]:
    """Runs of `size`. A last run of one sample joins the one before, since batch norm can do nothing with it.

    >>> [len(run) for run in cut(np.arange(9), 4)]
    [4, 5]
    """
    count = math.ceil(len(indices) / size)
    if size > 1 and len(indices) % size == 1:
        count -= 1
    last = max(count - 1, 0) * size
    return [*(indices[start : start + size] for start in range(0, last, size)), indices[last:]]


def _cut_by_size(indices: Indices, sizes: Array, most: int) -> list[Indices]:
    return np.split(indices, np.flatnonzero(np.diff(np.cumsum(sizes) // most)) + 1)
