"""What readers yield and what encoders make: named fields with one entry per sample."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.answer_layout import AnswerLayout
from trainer.data.column_types import ColumnType
from trainer.data.table import Table

Array = NDArray[Any]
Indices = NDArray[np.intp]

PIECE_VALUES = 1 << 19
MICROSECONDS_PER_DAY = 86_400e6
FLOAT32_MAX = float(np.finfo(np.float32).max)
MAX_STEPS = 100_000


@dataclass(frozen=True)
class Ragged:
    """Sequences of different lengths, stored one after another."""

    values: Array
    lengths: Indices
    stored_starts: Indices | None = None
    """The `starts`, for sequences on disk that are too many to sum in memory."""

    @cached_property
    def starts(self) -> Indices:
        return np.cumsum(self.lengths) - self.lengths if self.stored_starts is None else self.stored_starts

    def __len__(self) -> int:
        return len(self.lengths)

    def unpack(self) -> list[Array]:
        """Give an array for each sequence."""
        return np.split(self.values, self.starts[1:]) if len(self) else []

    def __getitem__(self, rows: Indices) -> "Ragged":
        """Pick the sequences at these positions.

        >>> Ragged(np.arange(6), np.array([1, 3, 2]))[np.array([2, 0])].values
        array([4, 5, 0])
        """
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (np.cumsum(lengths) - lengths)
        return Ragged(self.values[np.repeat(shifts, lengths) + np.arange(lengths.sum())], lengths)


Field = Array | Ragged


def values_of(field: Field) -> Array:
    """Return a field as one array, with an entry for each sample, or for each step if the field is ragged."""
    return field.values if isinstance(field, Ragged) else field


def steps_of(lists: pl.Series) -> pl.Series:
    """Flatten a column of lists into the items of all the lists, one after another."""
    return lists.filter(lists.list.len().fill_null(0) > 0).explode()


def lengths_of(lists: pl.Series) -> Indices:
    """Return the length of each list in a column of lists. A blank cell has the length 0."""
    lengths: Indices = lists.list.len().fill_null(0).to_numpy().astype(np.intp)
    return lengths


def sample_of(step: int, lengths: Indices) -> int:
    """Which sample a step belongs to, when the steps of all samples are counted one after another."""
    return int(np.searchsorted(np.cumsum(lengths), step, "right"))


def as_lists(steps: pl.Series, lengths: Indices) -> pl.Series:
    """Cut a column of steps into a list for each sample, with these lengths."""
    lists = [steps.slice(end - length, length) for end, length in zip(lengths.cumsum(), lengths, strict=True)]
    return pl.Series(steps.name, lists, pl.List(steps.dtype))


def as_float64(values: pl.Series) -> Array:
    """Convert a column to float64: numbers as they are, dates as days since 1970, and blanks as NaN."""
    if values.dtype.is_temporal():
        values = values.dt.epoch("us") / MICROSECONDS_PER_DAY
    array: Array = (values if values.dtype == pl.Float64 else values.cast(pl.Float64)).to_numpy()
    return array


def first_true(flags: Array | np.bool_ | pl.Series) -> int | None:
    """Return the position of the first true flag, or `None` if all are false."""
    if not flags.any():
        return None
    return int(np.argmax(flags.to_numpy() if isinstance(flags, pl.Series) else flags))


class Precedents(Protocol):
    """Finds the precedents of some samples: earlier samples of the same series, whose truth is known by now.

    A sample that the network was trained on is never a precedent, since its prediction is too good.
    """

    def take(self, samples: Indices) -> "Precedents":
        """Keep only the samples at these positions."""

    def find(self, count: int) -> "tuple[Split, Indices] | None":
        """Find each sample's latest `count` precedents, or give None if no sample has any.

        Returns the distinct precedents, and `(samples, count)` positions among them, with -1 where there is none.
        """


@dataclass(frozen=True)
class Rows:
    """Samples as a reader gives them: typed columns, and arrays for what does not fit in a cell."""

    table: Table
    arrays: Mapping[str, Field] = field(default_factory=dict)
    ids: pl.Series | None = None
    """The name of each sample, such as its file's, if the source names them. Predictions carry these names."""
    step_ids: pl.Series | None = None
    """For each sample, a list of the names of its steps, if the source names them."""
    notes: Sequence[str] = ()
    precedents: Precedents | None = None
    layout: AnswerLayout | None = None
    """The rows of the predictions for the whole source, if these are not simply one for each sample."""

    def __len__(self) -> int:
        return len(self.table.lines)

    def __contains__(self, name: str) -> bool:
        return name in self.table.frame.columns or name in self.arrays

    def column(self, name: str) -> pl.Series:
        return self.table.frame[name]

    def step_counts(self, lists: pl.Series) -> Indices:
        """Return the length of each list in one of these rows' columns.

        A list beyond `MAX_STEPS` raises `InputError`.
        """
        lengths = lengths_of(lists)
        if (row := first_true(lengths > MAX_STEPS)) is not None:
            problem = f"`{lists.name}` has {lengths[row]:,} steps, and the limit is {MAX_STEPS:,}"
            raise InputError(problem, fix="cut it into shorter samples", place=self.table.place(row))
        return lengths

    def take(self, rows: Indices) -> "Rows":
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        precedents = self.precedents and self.precedents.take(rows)
        return Rows(self.table.take(rows), arrays, notes=self.notes, precedents=precedents)

    def slice(self, start: int, end: int) -> "Rows":
        """Take a run of the samples, which keep their names and their layout."""
        if (start, end) == (0, len(self)):
            return self
        ids, step_ids = (None if each is None else each[start:end] for each in (self.ids, self.step_ids))
        part = self.take(np.arange(start, end))
        return replace(
            part, ids=ids, step_ids=step_ids, notes=() if start else self.notes, layout=self.layout
        )


def join_rows(chunks: Iterable[Rows]) -> Rows:
    """Join the chunks that a reader yields for one source. A source with arrays always comes as a single chunk."""
    first, *rest = chunks
    if not rest:
        return first
    notes = [note for chunk in (first, *rest) for note in chunk.notes]
    return Rows(Table.concat(chunk.table for chunk in (first, *rest)), notes=notes)


@dataclass(frozen=True)
class Sampling:
    """How some rows were drawn from a table that is too large for memory."""

    rows: int
    """How many rows the whole table has."""
    added_lines: Mapping[str, Sequence[int]]
    """By target, the lines of the rows that were not drawn, but added for their rare values."""
    digests: Sequence[str]
    """The digest of each of the table's files."""
    key: str
    """A digest of the table and of how it was read."""

    def flag_added(self, rows: Table, but_for: Collection[str] = ()) -> Array:
        """Flag those of `rows` that were added, unless it was for a value of a target in `but_for`."""
        excused = {line for name in but_for for line in self.added_lines.get(name, ())}
        added = {line for own in self.added_lines.values() for line in own} - excused
        return np.isin(rows.lines.to_numpy(), np.fromiter(added, np.uint64))


@dataclass(frozen=True)
class LearntRows:
    """The rows of the training source, with what was learnt from them about reading other sources."""

    rows: Rows
    types: dict[str, ColumnType]
    left_out: dict[str, str]
    """The columns that are not used, each with the reason."""
    stepwise: Sequence[str] = ()
    """The columns of a long table that have become a list for each sample."""
    evidence: Mapping[str, str] = field(default_factory=dict)
    """What decided the type of each column whose cells leave it open."""
    combined: Mapping[str, list[str]] = field(default_factory=dict)
    """For each field of `data.combine`, the columns that it is made of."""
    sampling: Sampling | None = None
    """Set if `rows` are only a sample of the source."""


@dataclass(frozen=True)
class TrainingField:
    """One field of the training source, as input kinds and tasks get it in order to recognise it and fit on it."""

    name: str
    type: str | None
    """The field's type in `data.types`, or else that of its column. `None` for an array of no declared type."""
    rows: Rows
    training: Indices
    """The positions of the rows that may be learnt from."""
    is_declared: bool = False
    timeline: str | None = None
    """For a per-step target, the name of the sequence input whose steps it labels."""
    members: Sequence[str] = ()
    """For a field of `data.combine`: the columns that it is made of."""
    format: TableFormat = field(default_factory=TableFormat)
    """The settings of `data.format`, which say how the source's cells are written."""

    @property
    def is_array(self) -> bool:
        return self.name in self.rows.arrays

    @property
    def is_list(self) -> bool:
        """Whether the field is a column with a list in each cell."""
        return not self.is_array and isinstance(self.rows.column(self.name).dtype, pl.List)

    @property
    def array(self) -> Field:
        """The field's array, with the held-out rows too, since picking the training rows would copy it."""
        return self.rows.arrays[self.name]

    @cached_property
    def column(self) -> pl.Series:
        """The field's cells in the training rows."""
        return self.rows.column(self.name)[self.training]

    @property
    def lengths(self) -> Indices | None:
        """The number of steps in each training sample, or `None` unless the field is ragged or holds lists."""
        if self.is_array:
            return self.array.lengths[self.training] if isinstance(self.array, Ragged) else None
        return lengths_of(self.column) if self.is_list else None


def order_fields(fields: Sequence[TrainingField], order: str | None) -> Sequence[TrainingField]:
    """Sort fields by name, so that moving a column in the file changes no result, unless `order` is `file`."""
    return fields if order == "file" else sorted(fields, key=lambda field: to_natural_key(field.name))


def to_natural_key(name: str) -> list[str | int]:
    """Make a key that sorts names regardless of case, and the numbers in them by value.

    >>> sorted(["x10", "y", "X9"], key=to_natural_key)
    ['X9', 'x10', 'y']
    """
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


@dataclass(frozen=True)
class Samples:
    """Rows after encoding: an array for each input and each target of the network."""

    count: int
    inputs: Mapping[str, Field]
    targets: Mapping[str, Field] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """What each target's codes stand for: the training labels, then any that only these rows have."""
    weights: Array | None = None
    """The weight of each sample in losses and scores, or `None` if all weigh the same."""
    filled: Mapping[str, Ragged] = field(default_factory=dict)
    """For each target that is blank at some steps, a flag for each step that is true where it has a value."""
    sampler: str = "rows"
    """The name of the sampler that cuts these samples into what the network sees."""
    table: Table | None = None
    """The file and line that each sample comes from, as a table without columns."""
    files: Mapping[str, pl.Series] = field(default_factory=dict)
    """For each input that has a file for each sample, the paths of those files."""
    context: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    """For each target, extra arrays that scoring needs besides the true values, such as a forecast's history."""
    precedents: Precedents | None = None
    members: Sequence["Samples"] = ()
    """For an ensemble, the same samples in each of the encodings that its members have."""

    def place(self, row: int) -> str:
        return str(row) if self.table is None else self.table.place(row)

    def weights_for(self, name: str) -> Array | None:
        """Return the weight of each value of a target, with 0 for a blank step, or `None` if all weigh the same."""
        target, weights = self.targets[name], self.weights
        if weights is not None and isinstance(target, Ragged):
            weights = np.repeat(weights, target.lengths)
        if name not in self.filled:
            return weights
        is_filled = self.filled[name].values.astype(np.float64)
        return is_filled if weights is None else is_filled * weights


def concatenate_samples(parts: Sequence[Samples]) -> Samples:
    """Join sets of samples in order to predict them at once. Weights, files, contexts and precedents are dropped."""

    def join(fields: Sequence[Field]) -> Field:
        values = np.concatenate([values_of(each) for each in fields])
        lengths = [each.lengths for each in fields if isinstance(each, Ragged)]
        return Ragged(values, np.concatenate(lengths)) if lengths else values

    first = parts[0]
    inputs = {name: join([each.inputs[name] for each in parts]) for name in first.inputs}
    targets = {name: join([each.targets[name] for each in parts]) for name in first.targets}
    members = [concatenate_samples(own) for own in zip(*(each.members for each in parts), strict=True)]
    return Samples(sum(each.count for each in parts), inputs, targets, first.labels, members=members)


@dataclass(frozen=True)
class Split:
    """A selection of encoded samples, such as the validation rows. The splits of one file share its arrays."""

    samples: Samples
    rows: Indices
    """The position of each sample in the stored arrays: its row, or the step at which its window or tokens are cut."""

    @classmethod
    def whole(cls, samples: Samples) -> Self:
        return cls(samples, np.arange(samples.count))

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, count: int) -> "Split":
        """Pick at most `count` of the split's samples at random, in their order. Every call picks the same ones."""
        chosen = np.random.default_rng(0).permutation(len(self))[:count]
        return Split(self.samples, self.rows[np.sort(chosen)])

    def target(self, name: str) -> Field:
        return self.samples.targets[name][self.rows]

    def pieces(self, field: Field) -> Iterator[Field]:
        """Yield the split's samples of a field in order, in pieces of about `PIECE_VALUES` values."""
        count = max(PIECE_VALUES * len(field) // max(values_of(field).size, 1), 1)
        return (field[self.rows[start : start + count]] for start in range(0, len(self), count))
