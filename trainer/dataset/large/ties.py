"""Extending the split of a sample to its whole table: which rows must stay out of training with the validation rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from trainer.config.data import DataConfig
from trainer.data.encoder import Encoder
from trainer.data.rows import Array, Indices, Rows, as_float64
from trainer.dataset.shared_inputs import is_plain
from trainer.dataset.split_plans import (
    choose_hashers,
    fingerprint_rows,
    may_recur_by_chance,
    read_split_times,
)
from trainer.dataset.training_file import TrainingFile


@dataclass(frozen=True)
class Values:
    """Some values that one or more fields have together."""

    hashers: Mapping[str, type[Encoder]]
    hashes: Array
    """The values' fingerprints, sorted."""

    @classmethod
    def of(cls, file: TrainingFile, names: Sequence[str], rows: Indices, but: Indices | None = None) -> Self:
        """The values of these `rows` of the sample, without any that the rows `but` have too."""
        hashers = choose_hashers(file.fields[name] for name in names)
        hashes = fingerprint_rows(file.learnt.rows, hashers)
        return cls(
            hashers, np.unique(hashes[rows]) if but is None else np.setdiff1d(hashes[rows], hashes[but])
        )

    def find_in(self, rows: Rows) -> Array:
        return _is_among(fingerprint_rows(rows, self.hashers), self.hashes)


@dataclass(frozen=True)
class Cutoff:
    """The time from which rows are held out."""

    column: str
    time: float
    is_named: bool
    """Whether the column is `data.split.time`, which may not be blank."""
    started_earlier: Sequence[Values]
    """The groups whose later rows may be trained on, since the split goes by when each group starts."""

    def find_in(self, rows: Rows) -> Array:
        times = read_split_times(rows, self.column) if self.is_named else as_float64(rows.column(self.column))
        is_late: Array = times >= self.time
        for groups in self.started_earlier:
            is_late &= ~groups.find_in(rows)
        return is_late


@dataclass(frozen=True)
class Ties:
    """What ties a row of the table to the validation rows of its sample."""

    lines: Array
    """The lines of the validation rows themselves, sorted."""
    rules: Sequence[Values | Cutoff] = ()

    @classmethod
    def of(cls, file: TrainingFile, data: DataConfig) -> Self:
        held, plan = file.validation, file.plan
        if held is None or plan is None:
            return cls(np.empty(0, np.uint64))
        rules: list[Values | Cutoff] = [Values.of(file, [name], held, file.training) for name in plan.tied_by]
        if plan.times is not None and plan.column is not None:
            earlier = [Values.of(file, [name], file.training) for name in plan.tied_by]
            rules.append(Cutoff(plan.column, plan.times[held].min(), data.split.time is not None, earlier))
        if data.split.type == "auto" and not (data.split.group or data.split.time):
            rules += _find_unseen_ties(file, data, held)
        return cls(file.learnt.rows.table.lines.to_numpy()[held], rules)

    def find_in(self, rows: Rows) -> Array:
        """Flag the rows that may not be trained on."""
        is_tied = _is_among(rows.table.lines.to_numpy(), self.lines)
        for rule in self.rules:
            is_tied |= rule.find_in(rows)
        return is_tied


def _find_unseen_ties(file: TrainingFile, data: DataConfig, held: Indices) -> list[Values]:
    """List the texts, files and whole rows of the validation rows. A sample seldom shows that they have copies."""
    learnt = file.learnt
    used = [field for name, field in file.fields.items() if name not in learnt.left_out]
    shared = data.split.keep_together
    if shared is None:
        shared = [field.name for field in used if field.name not in data.target and not is_plain(field)]
    names = [field.name for field in used]
    distinct = (
        pl.Series(fingerprint_rows(learnt.rows, choose_hashers(used))).arg_unique().to_numpy().astype(np.intp)
    )
    assert learnt.sampling is not None
    count = learnt.sampling.rows * len(distinct) // len(learnt.rows)
    unlikely = distinct[~may_recur_by_chance(used, data.target, distinct, count)]
    return [
        *(Values.of(file, [name], held, file.training) for name in shared),
        Values.of(file, names, np.intersect1d(held, unlikely), file.training),
    ]


def _is_among(values: Array, ascending: Array) -> Array:
    if not len(ascending):
        return np.zeros(len(values), bool)
    found: Array = ascending.take(np.searchsorted(ascending, values), mode="clip") == values
    return found
