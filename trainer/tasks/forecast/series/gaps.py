"""What a step without a row means: a missing value, or an amount of zero that an export left out."""

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Array, as_float64
from trainer.tasks.forecast.series.table import SeriesTable, are_filled, continues_series, number_series
from trainer.tasks.forecast.settings import forecast_config

FEW = 0.05
LEAST_GAPS = 3
MANY_SERIES = 1 / 3
CHANGES_TO_ZERO = 4
"""A series may plausibly drop to 0 if its median is at most this many times its mean absolute change per row."""
SMALL_COUNT = 10


def may_skip_zeros(table: SeriesTable, data: DataConfig) -> bool:
    """Whether the table may lack rows for most steps, so that its commonest gap need not be its frequency."""
    return forecast_config(data).gaps is not None or bool(np.mean(_could_be_zero(table, data)) >= MANY_SERIES)


def check_gaps_declared(table: SeriesTable, gaps: Array, data: DataConfig) -> None:
    """Raise `InputError` if many series seem to leave out their zeros, and `data.forecast.gaps` is unset.

    `gaps` counts the steps from each row to the next. A few long outages are no sign of left-out zeros.
    """
    if forecast_config(data).gaps is not None:
        return
    series, skips = number_series(table), continues_series(table) & (gaps > 1)
    rows = np.bincount(series)
    is_sparse = np.bincount(series[1:], skips, len(rows)) >= np.maximum(FEW * rows, LEAST_GAPS)
    if np.mean(is_sparse & _could_be_zero(table, data)) >= MANY_SERIES:
        absent = (gaps[skips] - 1).sum()
        raise InputError(
            f"{absent / (absent + len(series)):.0%} of the steps have no row and `{data.target[0]}` is never 0, "
            "as in an export that leaves out the steps on which nothing happened",
            fix="set `data.forecast.gaps` to `zero` if those steps had none, or to `missing` if they are unknown",
            key=("data", "forecast"),
        )


def _could_be_zero(table: SeriesTable, data: DataConfig) -> Array:
    """For each series, whether the target may plausibly be 0 at times: it is a small count, or it varies widely.

    The result is all false if the table already has a row whose targets are 0, or has many negative values.
    """
    series = number_series(table)
    targets = np.column_stack([as_float64(table.frame[name]) for name in data.target])
    is_filled = are_filled(table, data.target)
    is_nothing = is_filled & (np.nan_to_num(targets) == 0).all(1)
    if is_nothing.any() or (targets < 0).sum() > FEW * is_filled.sum():
        return np.zeros(series[-1] + 1, bool)
    value = pl.col("value").drop_nans()
    is_count = (value % 1 == 0).all() & (value.median() <= SMALL_COUNT)
    is_erratic = value.median() <= CHANGES_TO_ZERO * value.diff().abs().mean()
    groups = pl.DataFrame({"series": series, "value": targets[:, 0]}).group_by("series", maintain_order=True)
    return groups.agg(holds=(is_count | is_erratic).fill_null(False))["holds"].to_numpy()
