"""What readers yield and what encoders make: named fields with one entry per sample."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.tables.table import Table
from trainer.tables.types import ColumnType

Array = NDArray[Any]
Indices = NDArray[np.intp]

PIECE_VALUES = 1 << 19


@dataclass(frozen=True)
class Ragged:
    """Sequences of different lengths, stored one after another."""

    values: Array
    lengths: Indices

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Indices) -> "Ragged":
        """
        >>> Ragged(np.arange(6), np.array([1, 3, 2]))[np.array([2, 0])].values
        array([4, 5, 0])
        """
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        return Ragged(self.values[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths)


Field = Array | Ragged


def values_of(field: Field) -> Array:
    """One entry per sample, or per step of a ragged field."""
    return field.values if isinstance(field, Ragged) else field


@dataclass(frozen=True)
class Rows:
    """Samples as a reader gives them: typed columns, and arrays for what does not fit in a cell."""

    table: Table
    arrays: Mapping[str, Field] = field(default_factory=dict)
    ids: pl.Series | None = None
    """What predictions carry, where the source itself names its samples."""
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.table.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.table.frame.columns or name in self.arrays

    def column(self, name: str) -> pl.Series:
        return self.table.frame[name]

    def take(self, rows: Indices) -> "Rows":
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return Rows(self.table.take(rows), arrays, notes=self.notes)


def joined(chunks: Iterable[Rows]) -> Rows:
    """All the chunks of one source. A source with arrays comes in one."""
    first, *rest = chunks
    if not rest:
        return first
    notes = [note for chunk in (first, *rest) for note in chunk.notes]
    return Rows(Table.concat(chunk.table for chunk in (first, *rest)), notes=notes)


@dataclass(frozen=True)
class LearntRows:
    """Training rows, with what was learnt about reading more of them."""

    rows: Rows
    types: dict[str, ColumnType]
    left_out: dict[str, str]
    """Why each of these columns is of no use."""
    stepwise: Sequence[str] = ()
    """The columns of a long table that have become a list for each sample."""


@dataclass(frozen=True)
class Samples:
    """Encoded rows."""

    count: int
    inputs: Mapping[str, Field]
    targets: Mapping[str, Field] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What each target's codes stand for: the training labels, then any that only these rows have."""


@dataclass(frozen=True)
class Split:
    """Some of the samples. Splits of one file share its arrays."""

    samples: Samples
    rows: Indices

    @classmethod
    def whole(cls, samples: Samples) -> Self:
        return cls(samples, np.arange(samples.count))

    def __len__(self) -> int:
        return len(self.rows)

    def target(self, name: str) -> Field:
        return self.samples.targets[name][self.rows]

    def pieces(self, field: Field) -> Iterator[Field]:
        """The split's share of a field, in order, in pieces that are small whatever a sample's size."""
        count = max(PIECE_VALUES * len(field) // max(values_of(field).size, 1), 1)
        return (field[self.rows[start : start + count]] for start in range(0, len(self), count))
