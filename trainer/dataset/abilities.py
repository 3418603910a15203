"""What only some samplers and loaders can do. Each gets an ability by inheriting from the ability's class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainer.data.rows import Indices, Rows
from trainer.dataset.encoding import Encoding
from trainer.inputs.ports import Port
from trainer.readers.in_memory import Readable


class SpansPeriod(ABC):
    """A sampler whose folds follow each other in time, so that cross-validation is a backtest."""

    @abstractmethod
    def describe_period(self) -> tuple[str, str]:
        """Write the first and the last time that the split's samples are scored on."""


class TakesFuture(ABC):
    """A loader that can be told, in a second source, which future rows to predict and what is known of them."""

    @abstractmethod
    def read_rows_with_future(self, source: Readable, future: Readable, encoding: Encoding) -> Iterator[Rows]:
        """Read the samples to be predicted, in chunks, with a `layout` that has a row for each row of `future`."""


class Cut(NamedTuple):
    """How an exported model cuts the values of each precedent, and then those of the sample itself, from its inputs."""

    ports: Sequence[str]
    """The inputs that are joined along their steps."""
    steps: Indices
    """The steps to take, as `(precedents + 1, steps)`."""


@dataclass(frozen=True)
class Replay:
    """How an exported model predicts a sample's precedents too, from inputs that reach further back."""

    count: int
    """The number of precedents of each sample."""
    ports: Mapping[str, Port]
    """The exported inputs that replace the encoders' own ones of the same name, or are added to them."""
    inputs: Mapping[str, Cut]
    """The values for the encoders' ports, by name. A port that is not listed is the same for all the precedents."""
    truth: Mapping[str, Cut]
    """Each target's true values. The last row, which would be the sample's own, is not used."""
    starts: Cut
    """The time at which each precedent starts."""
    after: float
    """A precedent counts only if it starts later than this, since the network was trained on earlier ones."""


class Replays(ABC):
    """A loader whose samples have precedents, and which can tell an export where to find them."""

    @abstractmethod
    def plan_replay(self, encoding: Encoding, count: int) -> Replay | None:
        """Describe the inputs for `count` precedents, or give None if this encoding's samples never have any."""
