"""Counting labels, and turning them into integer codes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from trainer.data.rows import Array

FEW_VALUES = 64
"""Up to this many values, as in a request to a server, a dict finds their codes faster than a call to polars."""


def to_enum_codes(values: pl.Series) -> Array:
    """Return the position of each value among the labels of its Enum. A missing value comes after all the labels."""
    assert isinstance(values.dtype, pl.Enum)
    codes = values.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(values.dtype.categories))
    return codes.to_numpy()


def count_labels(values: pl.Series) -> Counter[str]:
    """Count how often each label occurs in a column. Missing values are not counted."""
    if isinstance(values.dtype, pl.Enum):
        by_code = np.bincount(to_enum_codes(values)).tolist()
        return +Counter(dict(zip(values.dtype.categories, by_code, strict=False)))
    counts = values.drop_nulls().rename("label").value_counts()
    return Counter(dict(zip(counts["label"].cast(pl.String), counts["count"], strict=True)))


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort labels: numbers by value, then text. Codes then do not depend on the order of the rows.

    >>> sort_labels(["b", "10", "9"])
    ['9', '10', 'b']
    """

    def value(label: str) -> float:
        try:
            return math.inf if math.isnan(number := float(label)) else number
        except ValueError:
            return math.inf

    return sorted(labels, key=lambda label: (value(label), label))


def codes_of(values: pl.Series, labels: Sequence[str], *, first: int = 0, other: int = 0) -> Array:
    """Return each value's position in `labels`, counted from `first`. A blank or unlisted value gets `other`."""
    if isinstance(values.dtype, pl.Enum):
        own_labels = values.dtype.categories.extend_constant(None, 1)
        return codes_of(own_labels, labels, first=first, other=other).take(to_enum_codes(values))
    if len(values) <= FEW_VALUES and values.dtype == pl.String:
        positions_by_label = {label: first + index for index, label in enumerate(labels)}
        return np.array([positions_by_label.get(value, other) for value in values.to_list()], np.int32)
    positions = values.cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int32)
    codes: Array = (positions + first).fill_null(other).to_numpy()
    return codes.astype(np.int32, copy=False)


def to_sorted_codes(values: pl.Series) -> Array:
    """Number the distinct values of a column from 1, in sorted order. A blank gets 0."""
    values = values.cast(pl.String) if values.dtype.is_numeric() or values.dtype.is_temporal() else values
    return codes_of(values, sort_labels(count_labels(values)), first=1)
