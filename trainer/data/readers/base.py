"""What every reader offers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from trainer.data.rows import LearntRows, Rows
from trainer.tables.types import ColumnType


@dataclass(frozen=True)
class Request:
    """The fields to read from a source other than the training one."""

    types: Mapping[str, ColumnType]
    """The columns, each with the type that training learnt."""
    arrays: Collection[str] = ()
    optional: Collection[str] = field(default_factory=tuple)


class Reader(Protocol):
    def learn(self) -> LearntRows:
        """Read everything, inferring the types that the config does not give."""

    def read(self, request: Request) -> Iterator[Rows]:
        """Yield the requested fields in order, in chunks of bounded size where the format allows."""
