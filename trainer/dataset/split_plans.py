"""Deciding from the training file how to hold rows out, so that validation scores do not flatter.

Stored runs rely on these choices staying the same.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from layers.errors import InputError, counted
from trainer.config.data import DataConfig
from trainer.data import fingerprints
from trainer.data.codes import to_sorted_codes
from trainer.data.encoder import Encoder, kind_for
from trainer.data.rows import (
    Array,
    Indices,
    LearntRows,
    Rows,
    TrainingField,
    as_float64,
    first_true,
    to_natural_key,
)
from trainer.dataset.families import (
    FEW_COPIES,
    MANY_VALUES,
    find_first_rows,
    group_equal_values,
    join_families,
    number_families,
)
from trainer.dataset.shared_inputs import find_shared_inputs, is_plain
from trainer.dataset.splits import SplitPlan
from trainer.inputs.base import INPUT_KINDS
from trainer.readers.tables.names import is_identifier_name

FEW_ROWS = 12
"""The most rows per value for a column to pass as an identifier when its name does not say that it is one."""
INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|session|household)"
)
"""Column names that identify an individual. Plurals do not match, since such a column is a count."""
TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(time|timestamp|datetime|date|day|week|month|year|period|unix|ts)s?$|_at$|^t$"
)
LEAST_TIMES = 10
IN_ORDER = 0.95
"""The share of changes between neighbouring rows that must go one way for a table to be in time order."""
CHANCE = 0.05
"""A repeated row counts as a true duplicate if the number of equal rows expected by chance is at most this."""


def find_group(learnt: LearntRows, data: DataConfig) -> str | None:
    """Find an identifier column, such as a patient id, whose rows should stay in one split. None if there is none.

    It must have many values, each on a few rows. If several columns qualify, the one with the most repeats wins.
    """
    if data.split.type == "random":
        return None
    settled = {*data.target, *data.types, *learnt.stepwise, data.weight, data.split.time}
    if data.sequence:
        settled |= {data.sequence.id, data.sequence.order}
    frame = learnt.rows.table.frame
    names = sorted((name for name in frame.columns if name not in settled), key=to_natural_key)
    has_other_input = len({*frame.columns, *learnt.rows.arrays} - {*learnt.left_out, *data.target}) > 1
    joined = {
        name: frame[name].count() - frame[name].drop_nulls().n_unique()
        for name in names
        if (name in learnt.left_out or has_other_input)
        and _is_repeating_identifier(frame[name], learnt, data)
    }
    return max(joined, key=joined.__getitem__, default=None)


def _is_repeating_identifier(column: pl.Series, learnt: LearntRows, data: DataConfig) -> bool:
    name, kind = column.name, learnt.types[column.name].type
    is_named = name in learnt.left_out or is_identifier_name(name) or bool(INDIVIDUAL.fullmatch(name))
    if kind == "number" and is_named:
        if (column != column.floor()).any():
            return False
    elif kind != "category" and not (kind == "text" and name in learnt.left_out):
        return False
    rows, values = column.count(), column.drop_nulls().n_unique()
    if not MANY_VALUES <= values < rows:
        return False
    if is_named:
        return values * values >= rows or _decides_targets(column, learnt, data)
    labels = column.unique().drop_nulls().cast(pl.String)
    if rows > FEW_ROWS * values or labels.str.contains(r"^[\d\W]+$").all():  # postcodes are digits alone
        return False
    prefixes = labels.str.extract(r"^(\D+)\d+$")
    is_serial = not prefixes.has_nulls() and prefixes.n_unique() == 1
    return is_serial or (rows >= 2 * values and _decides_targets(column, learnt, data))


def _decides_targets(column: pl.Series, learnt: LearntRows, data: DataConfig) -> bool:
    """Whether rows with the same value in `column` always have the same targets, which a network could memorise."""
    rows, own = learnt.rows, fingerprints.of_column(column)
    both = fingerprints.combine_fields(
        [own, *(fingerprints.fingerprints(rows, name) for name in data.target)], len(rows)
    )
    is_filled = column.is_not_null().to_numpy()
    return bool(data.target) and pl.Series(both[is_filled]).n_unique() == pl.Series(own[is_filled]).n_unique()


def plan_split(
    learnt: LearntRows,
    data: DataConfig,
    group: str | None,
    copies: Array | None,
    inputs: Mapping[str, TrainingField],
) -> SplitPlan:
    """Choose how to hold rows out. `group` comes from `find_group`, and `copies` from `find_copies`."""
    split, rows = data.split, learnt.rows
    if split.time:
        return SplitPlan(
            f"the latest by `{split.time}`", split.time, times=_read_named_times(learnt, split.time)
        )
    if split.group:
        return SplitPlan(
            f"whole groups of `{split.group}`",
            split.group,
            groups=to_sorted_codes(rows.column(split.group)),
            tied_by=[split.group],
        )
    if split.type == "random":
        return SplitPlan("drawn at random")
    time, shared = _find_time(learnt, data), find_shared_inputs(inputs, split.keep_together)
    if shared is not None and copies is not None and np.array_equal(shared.families, copies):
        shared = None  # only whole rows repeat
    if group is not None:
        groups = _try_joining(
            _try_joining(group_equal_values(rows.column(group)), copies), shared and shared.families
        )
        if time is not None and _varies_enough(
            starts := _find_first_times(groups, as_float64(rows.column(time)))
        ):
            reason = (
                f"the values of `{group}` that start latest, since it repeats and the table is in time order"
            )
            return SplitPlan(reason, time, times=starts, tied_by=[group])
        return SplitPlan(
            f"whole groups of `{group}`, an identifier that repeats", group, families=groups, tied_by=[group]
        )
    if shared is not None:
        families = _try_joining(shared.families, copies)
        together = f"rows that share their {' or '.join(f'`{name}`' for name in shared.names)} kept together"
        if time is not None:
            starts = _find_first_times(families, as_float64(rows.column(time)))
            if _varies_enough(starts):
                return SplitPlan(
                    f"the latest by `{time}`, with {together}", time, times=starts, tied_by=shared.names
                )
        return SplitPlan(
            f"drawn at random, with {together}", shared.names[0], families=families, tied_by=shared.names
        )
    if time is not None:
        times = np.nan_to_num(as_float64(rows.column(time)), nan=-np.inf)
        return SplitPlan(f"the latest by `{time}`, since the table is in time order", time, times=times)
    if copies is not None:
        repeated = counted(len(copies) - int(copies.max()) - 1, "repeated row")
        return SplitPlan(f"drawn at random, with {repeated} kept beside their copies", families=copies)
    return SplitPlan("drawn at random, since no identifier, time order or repeat ties the rows together")


def _read_named_times(learnt: LearntRows, name: str) -> Array:
    if name not in learnt.types or learnt.types[name].type not in ("number", "date"):
        fix = "name a date or number column, or give its type under `data.types`"
        raise InputError(f"`{name}` cannot order the rows", fix=fix, key=("data", "split", "time"))
    return read_split_times(learnt.rows, name)


def read_split_times(rows: Rows, name: str) -> Array:
    """Read the column that `data.split.time` names."""
    values = rows.column(name)
    if (row := first_true(values.is_null())) is not None:
        raise InputError(
            f"`{name}` is blank", fix="a split by time needs every time", place=rows.table.place(row)
        )
    return as_float64(values)


def _find_time(learnt: LearntRows, data: DataConfig) -> str | None:
    """Find the column of dates, or of numbers named like times, by which the rows are sorted.

    The order may rise or fall, and may start again for each of several series.
    """
    orders = {}
    for name in sorted(learnt.types, key=to_natural_key):
        kind = learnt.types[name].type
        is_time = kind == "date" or (kind == "number" and TIME_NAME.search(name))
        if not is_time or name in (*data.target, *learnt.stepwise) or name not in learnt.rows.table.frame:
            continue
        times = as_float64(learnt.rows.column(name).drop_nulls())
        if (
            2 * len(times) > len(learnt.rows)
            and (order := _measure_order(times)) >= IN_ORDER
            and _varies_enough(times)
        ):
            orders[name] = order, kind == "date"
    return max(orders, key=orders.__getitem__, default=None)


def _measure_order(times: Array) -> float:
    """The share of changes between neighbouring times that go in the commoner direction."""
    rises = int(np.count_nonzero(times[1:] > times[:-1]))
    falls = int(np.count_nonzero(times[1:] < times[:-1]))
    return max(rises, falls) / max(rises + falls, 1)


def _varies_enough(times: Array) -> bool:
    return pl.Series(times).n_unique() >= LEAST_TIMES


def _find_first_times(groups: Array, times: Array) -> Array:
    """For each row, the earliest time of its group."""
    first = np.full(groups.max() + 1, np.inf)
    np.fmin.at(first, groups, times)
    return np.where(np.isfinite(first), first, -np.inf)[groups]


def find_copies(used: Sequence[TrainingField], targets: Collection[str]) -> Array | None:
    """Give each row a group number that it shares with its duplicates. Return None if duplicates are few.

    `used` holds the inputs and the targets. Rows made of common values are often equal by chance, in new data too, so
    they do not count as duplicates and each gets its own number.
    """
    if not used:
        return None
    rows = used[0].rows
    firsts = find_first_rows(pl.Series(fingerprint_rows(rows, choose_hashers(used))))
    own = np.arange(len(rows))
    originals = np.flatnonzero(firsts == own)
    most_distinct = (1 - FEW_COPIES) * len(rows)
    if len(originals) > most_distinct:
        return None
    is_chance = np.zeros(len(rows), bool)
    is_chance[originals] = may_recur_by_chance(used, targets, originals, len(originals))
    codes = number_families(np.where(is_chance[firsts], own, firsts))
    return codes if codes.max() + 1 <= most_distinct else None


def may_recur_by_chance(
    used: Sequence[TrainingField], targets: Collection[str], distinct: Indices, count: int
) -> Array:
    """Flag those of the `distinct` rows whose inputs could well recur among `count` rows, with independent columns."""
    log_twins = np.full(len(distinct), np.log(count))
    for field in [field for field in used if field.name not in targets]:
        if is_plain(field):
            log_twins += np.log(_estimate_chances(field.rows.column(field.name)[distinct]))
        else:  # a text or an image has far more possible values than a file shows
            log_twins -= 3 * np.log(count)
    is_likely: Array = log_twins > np.log(CHANCE)
    return is_likely


def choose_hashers(fields: Iterable[TrainingField]) -> dict[str, type[Encoder]]:
    """Give the kind of encoder that knows how to fingerprint each field."""
    return {field.name: kind_for(field, INPUT_KINDS) or Encoder for field in fields}


def fingerprint_rows(rows: Rows, hashers: Mapping[str, type[Encoder]]) -> Array:
    """Hash each row by the fields that `hashers` names."""
    return fingerprints.combine_fields(
        (kind.fingerprints(rows, name) for name, kind in hashers.items()), len(rows)
    )


def _estimate_chances(column: pl.Series) -> Array:
    """Estimate the probability of each row's value, by Good and Turing's method for values that occur once."""
    _, values, counts = np.unique(fingerprints.of_column(column), return_inverse=True, return_counts=True)
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    chances: Array = np.where(counts == 1, min((2 * twice + 1) / (once + 1), 1), counts)[values] / len(column)
    return chances


def _try_joining(families: Array, others: Array | None) -> Array:
    joined = None if others is None else join_families(families, others)
    return families if joined is None else joined
