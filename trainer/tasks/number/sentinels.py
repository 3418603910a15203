"""Telling a placeholder such as -999, or an impossible value, from the end of a heavy tail."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trainer.data.rows import Array

LEAST_OTHERS = 10
"""The fewest other distinct values that a target needs before any value can count as a stray (an extreme outlier)."""
MOST_STRAYS = 3
"""The most distinct values at each end of a target's range that can count as strays (extreme outliers)."""
REPEATED_GAP = 3
"""A value that repeats may be a stray if its gap to the other values is this many times their range."""
SINGLE_GAP = 5
"""A value that occurs once may be a stray if its gap to the other values is this many times their range."""
SURPRISE = 8
"""A value far from the others is a stray (an extreme outlier) if its probability is below `exp(-SURPRISE)`.

The probability comes from a power law that is fitted to the tail of the other values.
"""


class Stray(NamedTuple):
    """A value that stands far apart, with the lowest and the highest of the other values."""

    value: float
    low: float
    high: float


def find_stray(values: Array, accepted: Iterable[str]) -> Stray | None:
    """Find a stray: a value so far from the rest that it is likely a placeholder or an error.

    The numbers listed in `accepted` are ignored. Zero is never a stray, since many amounts are often 0.
    """
    distinct, counts = np.unique(values, return_counts=True)
    is_open = ~np.isin(distinct, _parse_numbers(accepted))
    distinct, counts = distinct[is_open], counts[is_open]
    for sign, step in ((1, 1), (-1, -1)):  # each end in turn becomes the upper one
        rising, repeats = sign * distinct[::step], counts[::step]
        for apart in range(1, min(MOST_STRAYS, len(rising) - LEAST_OTHERS) + 1):
            value, others = rising[-apart], rising[:-apart]
            is_repeated = repeats[-apart] > 1
            if value != 0 and (
                _is_apart(value, others, is_repeated)
                or _is_negative_sentinel(value, others, sign, is_repeated)
            ):
                low, high = sorted(sign * others[[0, -1]])
                return Stray(float(sign * value), low, high)
    return None


def _is_apart(value: float, others: Array, is_repeated: bool) -> bool:
    """Tell whether a value lies too far above the rising `others` to be part of their tail."""
    gap, width = value - others[-1], others[-1] - others[0]
    if gap < (REPEATED_GAP if is_repeated else SINGLE_GAP) * width:
        return False
    # In a power-law tail, the logarithm of the jump to the largest value is exponential with Hill's index as mean.
    middle = np.median(others)
    tail = others[-max(len(others) // 10, 4) :] - middle
    hill_index = np.log(tail[1:] / tail[0]).mean()
    surprise = np.log((value - middle) / tail[-1]) / hill_index
    return bool(surprise > SURPRISE or (is_repeated and value % 1 == 0))


def _is_negative_sentinel(value: float, others: Array, sign: int, is_repeated: bool) -> bool:
    """Tell whether a value is a repeated negative integer, such as -1, in a quantity that has no other negative
    value.

    `value` and `others` have been multiplied by `sign`.
    """
    is_only_negative = sign < 0 < value and others[-1] <= 0
    is_next_step = value - others[-1] <= 1 and not (others % 1).any()
    return bool(is_only_negative and is_repeated and value % 1 == 0 and not is_next_step)


def _parse_numbers(marks: Iterable[str]) -> list[float]:
    numbers = []
    for mark in marks:
        with suppress(ValueError):
            numbers.append(float(mark.replace(",", ".")))
    return numbers
