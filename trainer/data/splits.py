"""Choosing the validation rows. Stored runs rely on these choices staying the same."""

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.encoders.codes import codes_of, in_order, label_counts
from trainer.data.encoders.table import as_float64
from trainer.data.rows import Array, Indices, LearntRows

Mask = Array


def hold_out(learnt: LearntRows, data: DataConfig, share: float) -> tuple[Indices, Indices]:
    """The training rows and the validation rows, each in file order."""
    split, random = data.split, np.random.default_rng(data.split.seed)
    if split.time and split.folds:  # each fold learns from all that came before its own stretch of time
        times = _times(learnt, split.time)
        starts = [
            _latest(times, (split.folds - fold) / (split.folds + 1)) for fold in (split.fold, split.fold + 1)
        ]
        kept, held = ~starts[0], starts[0] & (~starts[1] | (split.fold + 1 == split.folds))
    else:
        if split.time:
            held = _latest(_times(learnt, split.time), share)
        elif split.group:
            groups = _codes(learnt.rows.column(split.group))
            held = (
                _group_folds(groups, split.folds, random) == split.fold
                if split.folds
                else _whole_groups(groups, share, random)
            )
        else:
            strata = _strata(learnt, data)
            held = (
                _stratified_folds(strata, split.folds, random) == split.fold
                if split.folds
                else _stratified(strata, share, random)
            )
        kept = ~held
    if not kept.any() or not held.any():
        by = split.time or split.group
        found = f"values of `{by}`" if by else f"rows ({len(held)})"
        raise InputError(
            f"there are too few {found} to hold some out",
            fix="give more data, fewer folds, or a file as `data.validation`",
            key=("data", "split" if by else "train"),
        )
    return np.flatnonzero(kept), np.flatnonzero(held)


def _stratified_folds(strata: Array, folds: int, random: np.random.Generator) -> Array:
    """The fold of each row, dealt out like cards, class after class."""
    return np.argsort(_shuffled_by(strata, random)) % folds


def _group_folds(groups: Array, folds: int, random: np.random.Generator) -> Array:
    """The fold of each row. The largest groups go first, each to the fold that has the fewest rows."""
    sizes = np.bincount(groups)
    fold_of, filled = np.zeros(len(sizes), int), np.zeros(folds, int)
    for group in _shuffled_by(-sizes, random):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    found: Array = fold_of[groups]
    return found


def _codes(values: pl.Series) -> Array:
    values = values.cast(pl.String) if values.dtype.is_numeric() or values.dtype.is_temporal() else values
    return codes_of(values, in_order(label_counts(values)), first=1)


def _strata(learnt: LearntRows, data: DataConfig) -> Array:
    """The classes of the first category target, or one stratum for all."""
    for name in data.target:
        if learnt.types[name].type == "category" and name not in learnt.stepwise:
            return _codes(learnt.rows.column(name))
    return np.zeros(len(learnt.rows), np.int32)


def _times(learnt: LearntRows, name: str) -> Array:
    values = learnt.rows.column(name)
    if learnt.types[name].type not in ("number", "date"):
        fix = "name a date or number column, or give its type under `data.types`"
        raise InputError(f"`{name}` cannot order the rows", fix=fix, key=("data", "split", "time"))
    for row in values.is_null().arg_true()[:1]:
        raise InputError(
            f"`{name}` is blank", fix="a split by time needs every time", place=learnt.rows.table.place(row)
        )
    return as_float64(values)


def _stratified(strata: Array, share: float, random: np.random.Generator) -> Mask:
    """Every class keeps a training row, and is in both splits if it can be.

    Among many classes, those of under five rows are held out only in proportion, or they would swell the
    validation rows far past their share.
    """
    order = _shuffled_by(strata, random)
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    quotas = np.diff(np.round(np.cumsum(sizes) * share), prepend=0)
    quotas = np.minimum(np.maximum(quotas, (sizes >= 5) | (len(sizes) <= 20)), sizes - 1)
    held = np.zeros(len(strata), bool)
    for start, quota in zip(starts, quotas.astype(int), strict=True):
        held[order[start : start + quota]] = True
    return held


def _shuffled_by(strata: Array, random: np.random.Generator) -> Indices:
    shuffled = random.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _whole_groups(groups: Array, share: float, random: np.random.Generator) -> Mask:
    """Groups in random order, as many as bring the held rows nearest to the share."""
    sizes = np.bincount(groups)
    order = random.permutation(np.flatnonzero(sizes))
    count = 1 + np.abs(np.cumsum(sizes[order]) - share * len(groups)).argmin()
    return np.isin(groups, order[: min(count, len(order) - 1)])


def _latest(times: Array, share: float) -> Mask:
    """Rows with equal times stay together, so every held row is later than every other."""
    distinct, counts = np.unique(times, return_counts=True)
    from_here_on = len(times) - (np.cumsum(counts) - counts)
    first = max(int(np.abs(from_here_on - share * len(times)).argmin()), min(1, len(distinct) - 1))
    held: Mask = times >= distinct[first]
    return held
