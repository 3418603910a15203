"""Families: small sets of rows that belong together, numbered from 0 in the order of their first rows."""

import numpy as np
import polars as pl

from trainer.data.rows import Array

MANY_VALUES = 20
"""The fewest distinct values with which a column can identify something. With fewer it is a category."""
FEW_COPIES = 0.005
"""The share of repeated rows that is ignored, because so few could not move a score."""


def group_equal_values(column: pl.Series) -> Array:
    """Number the families of rows that have equal values in `column`. Each blank is a family by itself."""
    return number_families(find_first_rows(column))


def find_first_rows(column: pl.Series) -> Array:
    """For each row, the index of the first row with the same value. A blank equals no other cell."""
    row = pl.int_range(pl.len())
    first = pl.when(pl.col("value").is_null()).then(row).otherwise(pl.col("row").first().over("value"))
    return column.to_frame("value").with_columns(row=row).select(first).to_series().to_numpy()


def number_families(firsts: Array) -> Array:
    """Turn `firsts`, the first row of each row's family, into family numbers counted from 0."""
    codes: Array = (np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts]
    return codes


def join_families(families: Array, others: Array) -> Array | None:
    """Merge the families (groups of rows) that share a group of `others`, a second grouping of the same rows.

    Return each row's merged family, or None if one family would hold half of the rows or more.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = families.max() + others.max() + 2
    links = csr_array((np.ones(len(families)), (families, families.max() + 1 + others)), shape=(size, size))
    joined: Array = connected_components(links, directed=False)[1][families]
    return joined if 2 * np.bincount(joined).max() < len(families) else None
