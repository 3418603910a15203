"""Choosing the validation rows. Stored runs rely on these choices staying the same."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from layers.errors import InputError
from trainer.config.data import DataConfig, SplitConfig
from trainer.data.codes import to_sorted_codes
from trainer.data.rows import Array, Indices, LearntRows

Mask = Array


@dataclass(frozen=True)
class SplitPlan:
    """How validation rows are to be chosen.

    If `times`, `groups` and `families` are all None, they are drawn by class.
    """

    reason: str
    column: str | None = None
    times: Array | None = None
    """The time of each row, if the latest rows are to be held out."""
    groups: Array | None = None
    """The group of each row, if whole groups are to be held out whatever their classes. They may be few and large."""
    families: Array | None = None
    """Each row's family, if many small groups of rows (families) are to be held out whole and stratified by class.

    Families are numbered from 0 without gaps.
    """
    tied_by: Sequence[str] = ()
    """The fields whose equal values keep rows in one split."""


def hold_out(plan: SplitPlan, learnt: LearntRows, data: DataConfig) -> tuple[Indices, Indices]:
    """Split the rows as `plan` says. Return the training and the validation indices, each in file order."""
    split, share = data.split, data.validation
    assert isinstance(share, float)
    # Each fold learns from all that came before its own stretch of time.
    if plan.times is not None and split.folds:
        folds_left = split.folds - split.fold
        held = _hold_out_latest(plan.times, folds_left / (split.folds + 1))
        kept = ~held
        if folds_left > 1:
            held = held & ~_hold_out_latest(plan.times, (folds_left - 1) / (split.folds + 1))
    else:
        held = _choose_held_rows(plan, _find_strata(learnt, data), split, share)
        kept = ~held
    if not kept.any() or not held.any():
        found = f"values of `{plan.column}`" if plan.column else f"rows ({len(held)})"
        raise InputError(
            f"there are too few {found} to hold some out",
            fix="give more data, fewer folds, another `data.split`, or a file as `data.validation`",
            key=("data", "split" if plan.column else "train"),
        )
    return np.flatnonzero(kept), np.flatnonzero(held)


def limit_rows(training: Indices, learnt: LearntRows, data: DataConfig) -> Indices:
    """Keep `data.limit` of the training rows: first one of each class, then more in proportion to class size.

    A higher limit keeps all the rows that a lower one keeps.
    """
    if data.limit is None or data.limit >= len(training):
        return training
    shuffled = np.random.default_rng(data.split.seed).permutation(training)
    strata = _find_strata(learnt, data)[shuffled]
    by_class = np.argsort(strata, kind="stable")
    _, starts, sizes = np.unique(strata[by_class], return_index=True, return_counts=True)
    share_before = np.empty(len(shuffled))
    share_before[by_class] = (np.arange(len(shuffled)) - starts.repeat(sizes)) / sizes.repeat(sizes)
    return np.sort(shuffled[np.argsort(share_before, kind="stable")[: data.limit]])


def _choose_held_rows(plan: SplitPlan, strata: Array, split: SplitConfig, share: float) -> Mask:
    random = np.random.default_rng(split.seed)
    if plan.times is not None:
        return _hold_out_latest(plan.times, share)
    if plan.groups is not None:
        if split.folds:
            return np.equal(_assign_group_folds(plan.groups, split.folds, random), split.fold)
        return _hold_out_groups(plan.groups, share, random)
    members = np.arange(len(strata))
    if plan.families is not None:  # a family is drawn like a row, and has the class of its first one
        firsts = np.full(plan.families.max() + 1, len(strata))
        np.minimum.at(firsts, plan.families, members)
        strata, members = strata[firsts], plan.families
    if split.folds:
        return np.equal(_deal_folds(strata, split.folds, random), split.fold)[members]
    return _hold_out_by_class(strata, share, random)[members]


def _deal_folds(strata: Array, folds: int, random: np.random.Generator) -> Array:
    """Give each row a fold, dealing the rows out like cards, class after class."""
    return np.argsort(_shuffle_within(strata, random)) % folds


def _assign_group_folds(groups: Array, folds: int, random: np.random.Generator) -> Array:
    """Give each row a fold, keeping groups whole. The largest go first, each to the fold with the fewest rows."""
    sizes = np.bincount(groups)
    fold_of, filled = np.zeros(len(sizes), int), np.zeros(folds, int)
    for group in _shuffle_within(-sizes, random):
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    found: Array = fold_of[groups]
    return found


def _find_strata(learnt: LearntRows, data: DataConfig) -> Array:
    """The class of each row in the first category target, or 0 for all rows if there is no such target."""
    for name in data.target:
        if name in learnt.types and learnt.types[name].type == "category" and name not in learnt.stepwise:
            return to_sorted_codes(learnt.rows.column(name))
    return np.zeros(len(learnt.rows), np.int32)


def _hold_out_by_class(strata: Array, share: float, random: np.random.Generator) -> Mask:
    """Mark `share` of each class's rows as held out. Every class keeps at least one training row.

    A class with two rows or more also gets a validation row. With over 20 classes, that is guaranteed only from five
    rows up, or tiny classes would make the validation split far larger than `share`.
    """
    order = _shuffle_within(strata, random)
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    quotas = np.diff(np.round(np.cumsum(sizes) * share), prepend=0)
    quotas = np.minimum(np.maximum(quotas, (sizes >= 5) | (len(sizes) <= 20)), sizes - 1)
    held = np.zeros(len(strata), bool)
    for start, quota in zip(starts, quotas.astype(int), strict=True):
        held[order[start : start + quota]] = True
    return held


def _shuffle_within(strata: Array, random: np.random.Generator) -> Indices:
    shuffled = random.permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def _hold_out_groups(groups: Array, share: float, random: np.random.Generator) -> Mask:
    """Mark whole groups as held out, in random order, until the held rows are nearest to `share`."""
    sizes = np.bincount(groups)
    order = random.permutation(np.flatnonzero(sizes))
    count = 1 + np.abs(np.cumsum(sizes[order]) - share * len(groups)).argmin()
    return np.isin(groups, order[: min(count, len(order) - 1)])


def _hold_out_latest(times: Array, share: float) -> Mask:
    """Mark the latest `share` of the rows as held out. Rows with equal times stay together."""
    distinct, counts = np.unique(times, return_counts=True)
    from_here_on = len(times) - (np.cumsum(counts) - counts)
    first = max(int(np.abs(from_here_on - share * len(times)).argmin()), min(1, len(distinct) - 1))
    held: Mask = times >= distinct[first]
    return held
