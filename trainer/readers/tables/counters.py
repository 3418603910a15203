"""Telling a column that numbers the rows from a measurement that happens to have no ties.

Only which values share a row matters here, never the order of the rows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.readers.tables.names import names_measurement

LEAST_ROWS = 10
LEAST_EXPECTED_TIES = 20
YEARS = range(1700, 2101)
MOST_YEARS = 200
UNIX_SECONDS_FROM = 5e8
RESTARTS = 0.1
"""The largest share of rows at which a target may reverse direction and still count as sorted.

A target that is sorted within groups reverses once at the start of each group.
"""
LEAST_RESTART = 5
"""The shortest step back that counts as a restart, in units of the usual step. A shorter one is noise."""
UNEVEN = 0.4
"""How uneven the gaps of a sorted quantity must be: the mean of |a - b| / (a + b) over neighbouring gaps.

Sorted random numbers give 0.5.
"""


def is_row_counter(values: pl.Series, targets: Sequence[pl.Series]) -> bool:
    """Whether a column of whole numbers is just a row number, and not a measurement.

    A row number never repeats. In addition, either the rows were numbered after being sorted by a target, so that the
    column would leak it, or the column counts from 0 or 1 and no target depends on it.
    """
    if names_measurement(values.name) or values.n_unique() < values.count():
        return False
    order = values.arg_sort(nulls_last=True)[: values.count()]
    numbers = values[order].to_numpy()
    if not _could_be_counted(numbers):
        return False
    ordered = [_as_numbers(each[order].drop_nulls()) for each in targets if not each.dtype.is_nested()]
    ordered = [each for each in ordered if len(each) >= LEAST_ROWS]
    if any(_is_sorted(each) if each.dtype.kind == "f" else _is_in_blocks(each) for each in ordered):
        return True
    return bool(numbers[0] in (0, 1) and numbers[-1] < 2 * len(numbers) and not any(map(_has_trend, ordered)))


def _could_be_counted(numbers: NDArray[np.float64]) -> bool:
    """Whether sorted, distinct integers look like row numbers. Years and Unix times never do.

    They do if at least half of the gaps are equal, or if they lie so densely that measurements would have had ties.
    """
    if len(numbers) < LEAST_ROWS:
        return False
    steps, low, high = np.diff(numbers), int(numbers[0]), int(numbers[-1])
    usual = np.median(steps)
    are_years = low in YEARS and high in YEARS and len(numbers) <= MOST_YEARS
    if are_years or (low >= UNIX_SECONDS_FROM and usual > 1):
        return False
    return bool((steps == usual).mean() >= 0.5 or len(numbers) / usual >= LEAST_EXPECTED_TIES)


def _as_numbers(target: pl.Series) -> NDArray[Any]:
    """A target as an array: floats for a quantity, and integer codes for any other column."""
    if target.dtype.is_float():
        return target.to_numpy()
    return target.rank("dense").to_numpy().astype(np.intp)


def _is_in_blocks(codes: NDArray[Any]) -> bool:
    """Whether the rows are grouped by class, far more than chance explains.

    Each class may form about two runs of rows, as it does when two sorted files are concatenated.
    """
    changes, shares = np.count_nonzero(np.diff(codes)), np.bincount(codes) / len(codes)
    by_chance = len(codes) * (1 - np.square(shares).sum())
    return bool(changes < 2 * np.count_nonzero(shares) and 0 < 4 * changes <= by_chance)


def _is_sorted(target: NDArray[Any]) -> bool:
    """Whether the rows were sorted by a numeric target: it moves one way, with the uneven gaps that sorting leaves.

    A target that merely depends on the ordering column moves by even steps, or its noise sometimes moves it back.
    """
    steps = np.diff(target)
    steps *= 1 if np.sign(steps).sum() >= 0 else -1
    back = -steps[steps < 0]
    if len(back) > RESTARTS * len(steps) or (
        len(back) and back.min() < LEAST_RESTART * steps[steps > 0].mean()
    ):
        return False
    gaps = np.abs(steps)
    sums = gaps[1:] + gaps[:-1]
    differences = np.divide(np.abs(np.diff(gaps)), sums, out=np.ones(len(sums)), where=sums > 0)
    return bool(differences.mean() >= UNEVEN)


def _has_trend(target: NDArray[Any]) -> bool:
    """Whether a numeric target differs much less between neighbouring rows than between any two.

    Classes never count: runs of one class most likely mean that the classes were collected one after another.
    """
    return bool(target.dtype.kind == "f" and np.diff(target).var() < target.var())
