"""Between labels and integer codes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from trainer.data.rows import Array

FEW_VALUES = 64
"""For so few, as in a request, a call of polars costs more than looking each one up."""


def enum_codes(values: pl.Series) -> Array:
    """The position of each value among the labels of its Enum. A missing one comes after them all."""
    assert isinstance(values.dtype, pl.Enum)
    codes = values.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.UInt32).fill_null(len(values.dtype.categories))
    return codes.to_numpy()


def label_counts(values: pl.Series) -> Counter[str]:
    """How often each label occurs. Missing values are not counted."""
    if isinstance(values.dtype, pl.Enum):
        by_code = np.bincount(enum_codes(values)).tolist()
        return +Counter(dict(zip(values.dtype.categories, by_code, strict=False)))
    counts = values.drop_nulls().rename("label").value_counts()
    return Counter(dict(zip(counts["label"].cast(pl.String), counts["count"], strict=True)))


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then text, so that codes do not depend on the order of the rows.

    >>> in_order(["b", "10", "9"])
    ['9', '10', 'b']
    """

    def value(label: str) -> float:
        try:
            return math.inf if math.isnan(number := float(label)) else number
        except ValueError:
            return math.inf

    return sorted(labels, key=lambda label: (value(label), label))


def codes_of(values: pl.Series, labels: Sequence[str], *, first: int = 0, other: int = 0) -> Array:
    """The position of each value in `labels`, counted from `first`; `other` where there is none."""
    if isinstance(values.dtype, pl.Enum):
        own_labels = values.dtype.categories.extend_constant(None, 1)
        return codes_of(own_labels, labels, first=first, other=other).take(enum_codes(values))
    if len(values) <= FEW_VALUES and values.dtype == pl.String:
        positions_by_label = {label: first + index for index, label in enumerate(labels)}
        return np.array([positions_by_label.get(value, other) for value in values.to_list()], np.int32)
    positions = values.cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int32)
    codes: Array = (positions + first).fill_null(other).to_numpy()
    return codes.astype(np.int32, copy=False)


def sorted_codes(values: pl.Series) -> Array:
    """From 1, in the order of the values, with 0 for a blank."""
    values = values.cast(pl.String) if values.dtype.is_numeric() or values.dtype.is_temporal() else values
    return codes_of(values, in_order(label_counts(values)), first=1)
