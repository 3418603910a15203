"""A sample for each run of tokens, whose target is the same run one token later."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Ragged, Samples, Split
from trainer.dataset.row_sampler import LEAST_STEP_SIZE
from trainer.dataset.sampler import Sampler
from trainer.tasks.next_token.encoder import TEXT, TOKENS
from trainer.tasks.next_token.settings import NextTokenSettings

STATISTICS_RUNS = 4096


@dataclass(frozen=True, kw_only=True)
class StoredText(Samples):
    """A split's text as one array of token codes, with the length of the runs into which it is cut."""

    codes: Array
    run_length: int


class TokenSampler(Sampler, name="tokens"):
    """Cuts a text into runs of tokens. A sample's index is the position of its first token in the text.

    The runs of a split follow each other, and the last may be shorter.
    """

    noun = "runs of tokens"

    def __init__(self, split: Split) -> None:
        super().__init__(split)
        assert isinstance(split.samples, StoredText)
        self.stored = split.samples

    @classmethod
    def suits(cls, data: DataConfig) -> bool:
        return NextTokenSettings.of(data).next_token is not None

    def take(self, indices: Indices, inputs: Collection[str] | None = None) -> Samples:
        codes, lengths = self.stored.codes, self.steps(indices)
        places = np.repeat(indices - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        following = Ragged(codes[places + 1].astype(np.int64), lengths)
        return Samples(
            len(indices), {TOKENS: Ragged(codes[places], lengths)}, {TEXT: following}, self.stored.labels
        )

    def steps(self, indices: Indices) -> Indices:
        return np.minimum(len(self.stored.codes) - 1 - indices, self.stored.run_length)

    def sizes(self, indices: Indices) -> Array:
        return self.steps(indices) * LEAST_STEP_SIZE

    def choose_statistics_samples(self) -> Split:
        return self.split.draw(STATISTICS_RUNS)

    def list_stored_values(self) -> Iterator[Array]:
        yield self.stored.codes

    def draw(self, random: np.random.Generator) -> Indices:
        """Draw the runs of one epoch in random order, all shifted by a random offset so that the cuts vary."""
        last_start = max(len(self.stored.codes) - 1 - self.stored.run_length, 0)
        shifted = self.indices + random.integers(self.stored.run_length) - self.stored.run_length // 2
        return random.permutation(np.clip(shifted, 0, last_start))
