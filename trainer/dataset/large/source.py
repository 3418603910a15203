"""What a dataset knows of a source that is too large for memory, of which its splits hold a sample."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from layers.errors import filed_under
from trainer.config.data import DataConfig
from trainer.data import cache
from trainer.data.rows import Samples, Sampling, Split, values_of
from trainer.dataset.encoding import Encoding
from trainer.dataset.sampler import Sampler

NOTES = "notes.json"


@dataclass(frozen=True)
class CachedRows:
    """The training samples of a large table, on disk."""

    split: Split
    folder: Path
    size: int
    """The bytes that they take."""
    notes: list[str]


class LargeSource(ABC):
    """Encodes all of a source's training samples into the cache, when they are first asked for."""

    def __init__(self, sampling: Sampling, sample: Split, data: DataConfig, encoding: Encoding) -> None:
        """`sample` has the training samples that are in memory."""
        self.sampling, self.sample, self.data, self.encoding = sampling, sample, data, encoding
        self.is_needed = data.limit is None or data.limit > len(sample)
        """False if the sample has all that `data.limit` asks for."""

    @abstractmethod
    def describe_sample(self) -> str:
        """Say what part of the source is in memory, as in "500 of its 6,000 rows"."""

    @abstractmethod
    def write_samples(self, entry: cache.NewEntry) -> list[str]:
        """Fill an entry of the cache, and give the notes on what was met."""

    @abstractmethod
    def map_samples(self, folder: Path) -> Split:
        """Map what `write_samples` wrote."""

    @abstractmethod
    def make_sampler(self, whole: Split, sample: Split) -> Sampler:
        """Make the sampler of the cached samples. These and the sample may have gained inputs since they were read."""

    def list_settings(self) -> list[object]:
        """The settings that decide the cached samples, beyond the encoding and how the source is read."""
        data = self.data.to_dict()
        share = data["validation"] if isinstance(data["validation"], float) else 0.0
        return [share, *(data[key] for key in ("split", "limit", "partly_labelled"))]

    @cached_property
    def cached(self) -> CachedRows:
        def write(entry: cache.NewEntry) -> None:
            entry.append(NOTES, json.dumps(self.write_samples(entry)).encode())

        key = [self.sampling.key, self.encoding.to_dict(), self.list_settings(), _digest(self.sample.samples)]
        with filed_under("data", "train"), cache.open_entry(key, write) as folder:
            notes = json.loads((folder / NOTES).read_bytes())
            return CachedRows(self.map_samples(folder), folder, cache.measure(folder), notes)


def _digest(samples: Samples) -> str:
    """Digest the encoded sample. In a key it stands for the code that encodes, which may be a plug-in's."""
    digest = hashlib.sha256()
    for field in (*samples.inputs.values(), *samples.targets.values()):
        digest.update(np.ascontiguousarray(values_of(field)).data)
    return digest.hexdigest()
