"""Families: small sets of rows that belong together, numbered from 0 in the order of their first rows."""

import numpy as np
import polars as pl

from trainer.data.rows import Array

MANY_VALUES = 20
"""A column with fewer values is a category, and identifies nothing."""
FEW_COPIES = 0.005
"""A smaller share of repeated rows could not move a score."""


def family_codes(column: pl.Series) -> Array:
    """Rows with equal values are a family. Each blank is one of its own."""
    return number_families(first_rows(column))


def first_rows(column: pl.Series) -> Array:
    """For each row, the first one that has its value. A blank equals no other."""
    row = pl.int_range(pl.len())
    first = pl.when(pl.col("value").is_null()).then(row).otherwise(pl.col("row").first().over("value"))
    return column.to_frame("value").with_columns(row=row).select(first).to_series().to_numpy()


def number_families(firsts: Array) -> Array:
    """From the first row of each row's family to that family's code."""
    codes: Array = (np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts]
    return codes


def join_families(families: Array, others: Array) -> Array | None:
    """Families that share one of the `others` become one. `None` if that would join half of all the rows."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = families.max() + others.max() + 2
    links = csr_array((np.ones(len(families)), (families, families.max() + 1 + others)), shape=(size, size))
    joined: Array = connected_components(links, directed=False)[1][families]
    return joined if 2 * np.bincount(joined).max() < len(families) else None
