"""Choosing the validation rows. Stored runs rely on these choices staying the same."""

from dataclasses import dataclass

import numpy as np

from layers.errors import InputError
from trainer.config.data import DataConfig, SplitConfig
from trainer.data.codes import sorted_codes
from trainer.data.rows import Array, Indices, LearntRows

Mask = Array


@dataclass(frozen=True)
class SplitPlan:
    """What ties the rows together. With none of the three arrays, rows are drawn class by class."""

    reason: str
    column: str | None = None
    times: Array | None = None
    """The latest rows are held out."""
    groups: Array | None = None
    """Whole groups are held out, whatever their classes. They may be few, and of any size."""
    families: Array | None = None
    """Many small groups, numbered from 0 without gaps, which are held out whole, class by class."""


def hold_out(plan: SplitPlan, learnt: LearntRows, data: DataConfig) -> tuple[Indices, Indices]:
    """The training rows and the validation rows, each in file order."""
    split, share = data.split, data.validation
    assert isinstance(share, float)
    # Each fold learns from all that came before its own stretch of time.
    if plan.times is not None and split.folds:
        from_here, after = (
            _latest(plan.times, (split.folds - fold) / (split.folds + 1))
            for fold in (split.fold, split.fold + 1)
        )
        kept, held = ~from_here, from_here if split.fold + 1 == split.folds else from_here & ~after
    else:
        held = _held(plan, _strata(learnt, data), split, share)
        kept = ~held
    if not kept.any() or not held.any():
        found = f"values of `{plan.column}`" if plan.column else f"rows ({len(held)})"
        raise InputError(
            f"there are too few {found} to hold some out",
            fix="give more data, fewer folds, another `data.split`, or a file as `data.validation`",
            key=("data", "split" if plan.column else "train"),
        )
    return np.flatnonzero(kept), np.flatnonzero(held)


def limited(training: Indices, learnt: LearntRows, data: DataConfig) -> Indices:
    """`data.limit` of the rows: one of each class, and then in proportion. A higher limit only adds rows."""
    if data.limit is None or data.limit >= len(training):
        return training
    shuffled = np.random.default_rng(data.split.seed).permutation(training)
    strata = _strata(learnt, data)[shuffled]
    by_class = np.argsort(strata, kind="stable")
    _, starts, sizes = np.unique(strata[by_class], return_index=True, return_counts=True)
    share_before = np.empty(len(shuffled))
    share_before[by_class] = (np.arange(len(shuffled)) - starts.repeat(sizes)) / sizes.repeat(sizes)
    return np.sort(shuffled[np.argsort(share_before, kind="stable")[: data.limit]])


def _held(plan: SplitPlan, strata: Array, split: SplitConfig, share: float) -> Mask:
    random = np.random.default_rng(split.seed)
    if plan.times is not None:
        return _latest(plan.times, share)
    if plan.groups is not None:
        if split.folds:
            return np.equal(_group_folds(plan.groups, split.folds, random), split.fold)
        return _whole_groups(plan.groups, share, random)
    members = np.arange(len(strata))
    if plan.families is not None:  # a family is drawn like a row, and has the class of its first one
        firsts = np.full(plan.families.max() + 1, len(strata))
        np.minimum.at(firsts, plan.families, members)
        strata, members = strata[firsts], plan.families
    if split.folds:
        return np.equal(_stratified_folds(strata, split.folds, random), split.fold)[members]
    return _stratified(strata, share, random)[members]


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


def _strata(learnt: LearntRows, data: DataConfig) -> Array:
    """The classes of the first category target, or one stratum for all."""
    for name in data.target:
        if name in learnt.types and learnt.types[name].type == "category" and name not in learnt.stepwise:
            return sorted_codes(learnt.rows.column(name))
    return np.zeros(len(learnt.rows), np.int32)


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
