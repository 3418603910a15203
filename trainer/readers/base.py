"""What every reader offers."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from layers.errors import InputError, Mistakes, listing, suggestion
from trainer.config.data import DataConfig
from trainer.data.column_types import ColumnType
from trainer.data.rows import LearntRows, Rows


@dataclass(frozen=True)
class Request:
    """The fields to read from a source other than the training one."""

    types: Mapping[str, ColumnType]
    """The columns, each with the type that training learnt."""
    arrays: Collection[str] = ()
    optional: Collection[str] = ()
    targets: Sequence[str] = ()
    """Which of the fields are targets."""
    stepwise: Collection[str] = ()


class Reader(Protocol):
    def learn(self, known: Mapping[str, ColumnType]) -> LearntRows:
        """Read everything, inferring the types that are neither in the config nor `known` from an earlier run."""

    def read(self, request: Request) -> Iterator[Rows]:
        """Yield the requested fields in order, in chunks of bounded size where the format allows."""


def require_fields(data: DataConfig, found: Sequence[str], source: str) -> None:
    """Check each field that the config names."""
    mistakes = Mistakes()
    for key, name in data.named_columns():
        with mistakes.gather("data", *key):
            if name not in found:
                raise InputError(
                    f"{source} has no field `{name}`; it has {listing(found)}", fix=suggestion(name, found)
                )
    mistakes.raise_any()
