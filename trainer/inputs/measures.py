"""Measures: one value for each sample, which says what an input is like. Drift is a change in their distribution."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from trainer.data.rows import Array, Field, Ragged, values_of

UNKNOWN_LABEL = ""
"""Stands for any label that training did not have. No real label is empty."""


class Measure(NamedTuple):
    column: str
    values: pl.Series
    """Numbers, dates or labels, with nulls for what is missing."""
    aspect: str = ""
    """What was measured, such as `length`. Empty if the values are the column's own cells."""


def measure_numbers(column: str, field: Field) -> Iterator[Measure]:
    """Measure the mean and the standard deviation of each sample's values."""
    samples = field.unpack() if isinstance(field, Ragged) else list(field)
    with warnings.catch_warnings(action="ignore"):  # of a sample without values
        means = [np.nanmean(each, dtype=np.float64) for each in samples]
        spreads = [np.nanstd(each, dtype=np.float64) for each in samples]
    for aspect, values in {"mean": means, "spread": spreads}.items():
        yield Measure(column, pl.Series(np.array(values), nan_to_null=True), aspect)


def select_features(field: Field, place: slice) -> Field:
    """Take a slice of a field's last axis."""
    values: Array = values_of(field)[..., place]
    return Ragged(values, field.lengths) if isinstance(field, Ragged) else values
