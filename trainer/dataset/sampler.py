"""Samplers, which cut a split into batches. The batches follow from the seed and the epoch, so no state is saved."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from layers.discovery import Registry
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Precedents, Samples, Split, values_of

SAMPLERS: "Registry[Sampler]" = Registry(
    "sampler", "trainer/dataset/row_sampler.py", "trainer/tasks/*/sampler.py"
)

ROWS = "rows"
LENGTH_BLUR = 0.2
INFERENCE_ROWS = 4096
INFERENCE_VALUES = 100_000
"""Roughly how many input values an inference batch holds. The limit keeps its activations in the CPU's cache."""
OUTPUT_VALUES = 1_000_000
"""The most predicted values that are held in memory at a time."""


class Sampler(ABC):
    """Cuts one split into samples, each known by an index. Passing `name=` to a subclass registers it."""

    name: ClassVar[str]
    noun: ClassVar[str] = "rows"
    """What messages call the samples, in the plural."""
    epochs_per_pass = 1
    """Into how many epochs a pass over the samples is cut, so that a long one is validated on the way."""

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name = name
            SAMPLERS.add(name, cls)

    def __init__(self, split: Split) -> None:
        self.split = split

    @classmethod
    @abstractmethod
    def suits(cls, data: DataConfig) -> bool:
        """Whether the settings ask for this sampler."""

    @property
    def indices(self) -> Indices:
        """The indices of all the split's samples, in order."""
        return self.split.rows

    @abstractmethod
    def take(self, indices: Indices, inputs: Collection[str] | None = None) -> Samples:
        """Gather the samples at `indices`, with targets and weights. If `inputs` is given, gather only those inputs."""

    @abstractmethod
    def steps(self, indices: Indices) -> Indices | None:
        """For each sample at `indices`, the total length of its sequences. None if no input varies in length."""

    @abstractmethod
    def sizes(self, indices: Indices) -> Array:
        """For each of `indices`, roughly how many input values the sample has."""

    def __len__(self) -> int:
        return len(self.indices)

    def context(self, indices: Indices) -> Mapping[str, Mapping[str, Array]]:
        """By target, further arrays that scoring needs for the samples at `indices`, such as a forecast's baseline."""
        return {}

    def precedents(self, indices: Indices) -> Precedents | None:
        """What finds the earlier samples of the same series for the samples at `indices`, if they have any."""
        stored = self.split.samples.precedents
        return stored and stored.take(indices)

    def choose_statistics_samples(self) -> Split:
        """The samples from which to precompute statistics. A sampler of overlapping samples returns a subset."""
        return self.split

    def list_stored_values(self) -> Iterator[Array]:
        """Yield, piece by piece, all the arrays that the samples are made of, for the dataset's digest."""
        samples = self.split.samples
        fields = [*samples.inputs.values(), *samples.targets.values(), *samples.filled.values()]
        for field in fields if samples.weights is None else [*fields, samples.weights]:
            yield from map(values_of, self.split.pieces(field))

    @property
    def epoch_size(self) -> int:
        """How many samples `draw` returns for one epoch."""
        return len(self)

    def narrow_to_epoch(self, seed: int, epoch: int) -> "Sampler":
        """Give the sampler from which epoch number `epoch`, counted from 1, draws. By default that is this one."""
        return self

    def draw(self, random: np.random.Generator) -> Indices:
        """Draw the indices of one epoch's samples, in random order."""
        return random.permutation(self.indices)

    def steps_per_epoch(self, batch_size: int) -> int:
        return len(cut(np.arange(self.epoch_size), batch_size))

    def epoch(
        self,
        batch_size: int,
        seed: int,
        epoch: int,
        draw: Callable[[np.random.Generator], Indices] | None = None,
    ) -> list[Indices]:
        """Draw the batches of one training epoch, each as an array of indices. `draw` replaces the sampler's own."""
        random = np.random.default_rng([seed, epoch])
        shuffled = (draw or self.draw)(random)
        if (lengths := self.steps(shuffled)) is None:
            return cut(shuffled, batch_size)
        # Sequences of about one length share a batch, which saves padding. The blur varies who meets whom.
        blurred = lengths * random.uniform(1, 1 + LENGTH_BLUR, len(shuffled))
        batches = cut(shuffled[np.argsort(blurred, kind="stable")], batch_size)
        return [batches[index] for index in random.permutation(len(batches))]

    def batches(self, indices: Indices) -> list[Indices]:
        """Cut `indices` into batches for inference, in order, at places that depend only on the data."""
        sizes = np.maximum(self.sizes(indices), INFERENCE_VALUES / INFERENCE_ROWS)
        return _cut_by_size(indices, sizes, INFERENCE_VALUES)

    def chunks(self, per_sample: int, per_step: int) -> list[Indices]:
        """Cut all samples, in order, into runs whose predictions fit in memory.

        `per_sample` and `per_step` count the predicted values for each sample and for each of its steps.
        """
        steps = self.steps(self.indices)
        sizes = np.full(len(self), per_sample) + (0 if steps is None else per_step * steps)
        return _cut_by_size(self.indices, sizes, OUTPUT_VALUES)


def choose_sampler(data: DataConfig) -> type[Sampler]:
    """Choose the sampler that suits the settings, which is the row sampler unless another one does."""
    others = (each for each in SAMPLERS.by_precedence() if each.name != ROWS and each.suits(data))
    return next(others, SAMPLERS[ROWS])


def sampler_for(split: Split) -> Sampler:
    return SAMPLERS.called(split.samples.sampler)(split)


def cut(indices: Indices, size: int) -> list[Indices]:
    """Cut `indices` into runs of `size`. A last run of one joins the run before, since batch norm needs two samples.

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
