"""Deciding from the training file how to hold rows out, so that validation scores do not flatter.

Stored runs rely on these choices staying the same.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from layers.errors import InputError, counted
from trainer.config.data import DataConfig
from trainer.data import fingerprints
from trainer.data.codes import sorted_codes
from trainer.data.encoder import Encoder, kind_for
from trainer.data.rows import Array, LearntRows, TrainingField, as_float64, first_true, natural_order
from trainer.dataset.families import (
    FEW_COPIES,
    MANY_VALUES,
    family_codes,
    first_rows,
    join_families,
    number_families,
)
from trainer.dataset.shared_inputs import find_shared_inputs, is_plain
from trainer.dataset.splits import SplitPlan
from trainer.inputs.base import INPUT_KINDS
from trainer.readers.tables.names import is_identifier_name

FEW_ROWS = 12
"""For each value of a column whose name does not say that it identifies something."""
INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|speaker|session|household)"
)
"""A column with the plural of such a name counts them."""
TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(time|timestamp|datetime|date|day|week|month|year|period|unix|ts)s?$|_at$|^t$"
)
LEAST_TIMES = 10
IN_ORDER = 0.95
"""The share of the changes from one row to the next that must go the same way."""
CHANCE = 0.05
"""A row that chance would give this many twins, or fewer, does not repeat by chance."""


def find_group(learnt: LearntRows, data: DataConfig) -> str | None:
    """The identifier with many values, each on a few rows. Of several, the one that joins the most rows."""
    if data.split.type == "random":
        return None
    settled = {*data.target, *data.types, *learnt.stepwise, data.weight, data.split.time}
    if data.sequence:
        settled |= {data.sequence.id, data.sequence.order}
    frame = learnt.rows.table.frame
    names = sorted((name for name in frame.columns if name not in settled), key=natural_order)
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
    """Whether all the rows of each value have the same targets, so that a network need only remember the value."""
    rows, own = learnt.rows, fingerprints.of_column(column)
    both = fingerprints.together(
        [own, *(fingerprints.fingerprints(rows, name) for name in data.target)], len(rows)
    )
    is_filled = column.is_not_null().to_numpy()
    return bool(data.target) and pl.Series(both[is_filled]).n_unique() == pl.Series(own[is_filled]).n_unique()


def split_plan(
    learnt: LearntRows,
    data: DataConfig,
    group: str | None,
    copies: Array | None,
    inputs: Mapping[str, TrainingField],
) -> SplitPlan:
    """Choose how to hold rows out. `group` and `copies` are what `find_group` and `find_copies` gave."""
    split, rows = data.split, learnt.rows
    if split.time:
        return SplitPlan(f"the latest by `{split.time}`", split.time, times=_named_times(learnt, split.time))
    if split.group:
        return SplitPlan(
            f"whole groups of `{split.group}`", split.group, groups=sorted_codes(rows.column(split.group))
        )
    if split.type == "random":
        return SplitPlan("drawn at random")
    time, shared = _find_time(learnt, data), find_shared_inputs(inputs, split.keep_together)
    if shared is not None and copies is not None and np.array_equal(shared.families, copies):
        shared = None  # only whole rows repeat
    if group is not None:
        groups = _joined(_joined(family_codes(rows.column(group)), copies), shared and shared.families)
        if time is not None and _varies_enough(starts := _first_times(groups, as_float64(rows.column(time)))):
            reason = (
                f"the values of `{group}` that start latest, since it repeats and the table is in time order"
            )
            return SplitPlan(reason, time, times=starts)
        return SplitPlan(f"whole groups of `{group}`, an identifier that repeats", group, families=groups)
    if shared is not None:
        families = _joined(shared.families, copies)
        together = f"rows that share their {' or '.join(f'`{name}`' for name in shared.names)} kept together"
        if time is not None and _varies_enough(
            starts := _first_times(families, as_float64(rows.column(time)))
        ):
            return SplitPlan(f"the latest by `{time}`, with {together}", time, times=starts)
        return SplitPlan(f"drawn at random, with {together}", shared.names[0], families=families)
    if time is not None:
        times = np.nan_to_num(as_float64(rows.column(time)), nan=-np.inf)
        return SplitPlan(f"the latest by `{time}`, since the table is in time order", time, times=times)
    if copies is not None:
        repeated = counted(len(copies) - int(copies.max()) - 1, "repeated row")
        return SplitPlan(f"drawn at random, with {repeated} kept beside their copies", families=copies)
    return SplitPlan("drawn at random, since no identifier, time order or repeat ties the rows together")


def _named_times(learnt: LearntRows, name: str) -> Array:
    if name not in learnt.types or learnt.types[name].type not in ("number", "date"):
        fix = "name a date or number column, or give its type under `data.types`"
        raise InputError(f"`{name}` cannot order the rows", fix=fix, key=("data", "split", "time"))
    values = learnt.rows.column(name)
    if (row := first_true(values.is_null())) is not None:
        fix = "a split by time needs every time"
        raise InputError(f"`{name}` is blank", fix=fix, place=learnt.rows.table.place(row))
    return as_float64(values)


def _find_time(learnt: LearntRows, data: DataConfig) -> str | None:
    """The date column, or number column named like one, in whose order the rows stand: rising or falling, and
    perhaps starting again for each of some series."""
    orders = {}
    for name in sorted(learnt.types, key=natural_order):
        kind = learnt.types[name].type
        is_time = kind == "date" or (kind == "number" and TIME_NAME.search(name))
        if not is_time or name in (*data.target, *learnt.stepwise) or name not in learnt.rows.table.frame:
            continue
        times = as_float64(learnt.rows.column(name).drop_nulls())
        if (
            2 * len(times) > len(learnt.rows)
            and (order := _order(times)) >= IN_ORDER
            and _varies_enough(times)
        ):
            orders[name] = order, kind == "date"
    return max(orders, key=orders.__getitem__, default=None)


def _order(times: Array) -> float:
    """The share of the changes from one row to the next that go the commoner way."""
    rises = int(np.count_nonzero(times[1:] > times[:-1]))
    falls = int(np.count_nonzero(times[1:] < times[:-1]))
    return max(rises, falls) / max(rises + falls, 1)


def _varies_enough(times: Array) -> bool:
    return pl.Series(times).n_unique() >= LEAST_TIMES


def _first_times(groups: Array, times: Array) -> Array:
    """For each row, the earliest time of its group."""
    first = np.full(groups.max() + 1, np.inf)
    np.fmin.at(first, groups, times)
    return np.where(np.isfinite(first), first, -np.inf)[groups]


def find_copies(used: Sequence[TrainingField], targets: Collection[str]) -> Array | None:
    """A code for each row that it shares with its copies, if more than a few rows repeat beyond chance.

    `used` are the inputs and the targets. Rows of common values coincide all the time, in later data too, so those
    stay independent.
    """
    if not used:
        return None
    rows, kinds = used[0].rows, [kind_for(field, INPUT_KINDS) or Encoder for field in used]
    hashes = (kind.fingerprints(rows, field.name) for field, kind in zip(used, kinds, strict=True))
    firsts, own = first_rows(pl.Series(fingerprints.together(hashes, len(rows)))), np.arange(len(rows))
    originals, most_distinct = np.flatnonzero(firsts == own), (1 - FEW_COPIES) * len(rows)
    if len(originals) > most_distinct:
        return None
    distinct, count = rows.table.take(originals), len(originals)
    # How often each row's inputs would occur if the columns were independent.
    log_twins = np.full(count, np.log(count))
    for field in [field for field in used if field.name not in targets]:
        if is_plain(field):
            log_twins += np.log(_chances(distinct.frame[field.name]))
        else:  # a text or an image has far more possible values than a file shows
            log_twins -= 3 * np.log(count)
    is_chance = np.zeros(len(rows), bool)
    is_chance[originals] = log_twins > np.log(CHANCE)
    codes = number_families(np.where(is_chance[firsts], own, firsts))
    return codes if codes.max() + 1 <= most_distinct else None


def _chances(column: pl.Series) -> Array:
    """The probability of each row's value. Good and Turing's estimate serves for those that occur only once."""
    _, values, counts = np.unique(fingerprints.of_column(column), return_inverse=True, return_counts=True)
    once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
    chances: Array = np.where(counts == 1, min((2 * twice + 1) / (once + 1), 1), counts)[values] / len(column)
    return chances


def _joined(families: Array, others: Array | None) -> Array:
    joined = None if others is None else join_families(families, others)
    return families if joined is None else joined
