"""Joining a validation or test file to the series that it continues."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, as_float64
from trainer.data.tally import Tally
from trainer.tasks.forecast.series.grid import Grid, build_grid
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SERIES,
    SeriesTable,
    are_filled,
    sort_series,
    stack_tables,
)
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.window.plan import WindowPlan

SEEN = "\0seen"
"""The column that marks the rows at times which training has seen."""


def continue_series(
    past: Sequence[SeriesTable], later: SeriesTable, plan: WindowPlan, data: DataConfig, tally: Tally
) -> tuple[Grid, Indices]:
    """Join a table to the earlier rows of its series. Return the joined series, and the first step to score in each.

    `past` holds the training table and perhaps the validation table. Scoring starts after the last of these tables that
    `later` extends beyond. A series that is new in `later` uses its own first steps as history.
    """
    forecast = forecast_config(data)
    grid = build_grid(_join(past, later, plan, data, tally), data, plan.axis)
    seen = grid.rows.column(SEEN)
    is_filled, is_seen = grid.has_any(data.target), seen.fill_null(False).to_numpy()
    is_alone = grid.find_end_of(is_seen) == grid.starts
    is_new = (~seen).fill_null(False).to_numpy()
    if _end_together(plan, forecast) and is_seen.any():
        is_new = grid.moments > grid.moments[is_seen & is_filled].max(initial=-np.inf)
    steps = np.arange(len(is_seen))
    first_new = np.minimum.reduceat(np.where(is_new, steps, len(steps)), grid.starts)
    lengths = grid.find_end_of(is_filled) - grid.starts
    own_history = np.clip(np.maximum(lengths - forecast.horizon, lengths // 2), 1, plan.history)
    if count := int(np.count_nonzero(is_alone & (lengths > 0))):
        tally.remarks.append(
            f"{count:,} series have no earlier rows, so their first steps are history and not scored"
        )
    firsts = np.where(is_alone, grid.starts + own_history, first_new)
    _remark_on_overlap(grid, firsts[~is_alone & (firsts < grid.ends)], plan, tally)
    return grid, firsts


def needs_past(later: SeriesTable, plan: WindowPlan, forecast: ForecastConfig, *, has_training: bool) -> bool:
    """Whether the first windows of `later` need the training file, or with `has_training` the validation file."""
    assert plan.trained_until is not None
    moments = as_float64(later.frame[MOMENT])
    first = int(moments.argmin())
    if not plan.axis.is_shared:
        return bool(moments[first] > plan.axis.frequency.step)

    def move_back(steps: int) -> float:
        _, moment = plan.axis.move(later.take(np.array([first])), forecast, np.array([-steps]))
        return float(as_float64(moment)[0])

    if has_training:  # the validation file lies between the training file and these rows, if anything does
        return move_back(1) > plan.trained_until
    return bool(move_back(plan.history) <= plan.trained_until < moments[first])


def _end_together(plan: WindowPlan, forecast: ForecastConfig) -> bool:
    """Whether every series runs to the table's last time, even one whose rows stop earlier."""
    return forecast.gaps == "zero" and plan.axis.is_shared


def _join(
    past: Sequence[SeriesTable], later: SeriesTable, plan: WindowPlan, data: DataConfig, tally: Tally
) -> SeriesTable:
    """Put the past in front of `later`, and add the column `SEEN`. Where they overlap, the rows of `later` are kept."""
    forecast = forecast_config(data)
    ids = None if _end_together(plan, forecast) else SERIES
    moments, is_filled = as_float64(later.frame[MOMENT]), are_filled(later, data.target)
    history = _merge_tables(past, forecast) if past else None
    if history is not None:
        targets = [each.filter(pl.Series(are_filled(each, data.target))) for each in (history, past[0])]
        ends = [_find_series_bounds(each, later, ids, pl.max("moment")) for each in targets]
    else:
        ends = [np.full(len(moments), plan.trained_until if plan.axis.is_shared else None, float)]
    is_seen = next((moments <= end for end in ends if (is_filled & ~(moments <= end)).any()), None)
    if is_seen is None:
        tally.remarks.append("its times all lie within those of training, so its scores flatter the model")
        return _mark(later, False)
    if is_seen.any():
        tally.remarks.append(
            f"{is_seen.sum():,} rows at times that training has seen are history and not scored"
        )
    later = _mark(later, pl.Series(is_seen))
    if history is None:
        return later
    is_before = as_float64(history.frame[MOMENT]) < _find_series_bounds(later, history, ids, pl.min("moment"))
    joined = stack_tables(_mark(history.filter(pl.Series(is_before)), True), later)
    return sort_series(joined, forecast, merges_repeats=False)


def _find_series_bounds(table: SeriesTable, rows: SeriesTable, ids: str | None, bound: pl.Expr) -> Array:
    """For each of `rows`, the `bound` (first or last moment) of its series in `table`; NaN if it is not there."""

    def select_keys(each: SeriesTable) -> pl.DataFrame:
        series = each.frame[ids] if ids else pl.repeat("", len(each.lines), eager=True)
        return pl.DataFrame({"id": series, "moment": as_float64(each.frame[MOMENT])})

    bounds = select_keys(table).group_by("id").agg(bound=bound)
    return select_keys(rows).join(bounds, "id", "left", maintain_order="left")["bound"].to_numpy()


def _merge_tables(tables: Sequence[SeriesTable], forecast: ForecastConfig) -> SeriesTable:
    """Merge tables into one history. A later table's row replaces an earlier one of the same id and time."""
    keys = [SERIES, MOMENT]
    whole, *others = tables
    for later in others:
        is_replaced = whole.frame[keys].to_struct().is_in(later.frame[keys].to_struct().implode())
        whole = sort_series(stack_tables(whole.filter(~is_replaced), later), forecast, merges_repeats=False)
    return whole


def _remark_on_overlap(grid: Grid, firsts: Indices, plan: WindowPlan, tally: Tally) -> None:
    """Warn if some series are scored at times that training saw in other series.

    This is only a warning, because the user's own files define the split.
    """
    if not plan.axis.is_shared or plan.trained_until is None:
        return
    if count := int(np.count_nonzero(grid.moments[firsts] <= plan.trained_until)):
        tally.remarks.append(
            f"{count:,} series are scored at times that training has seen in other series, "
            "which flatters the model if the series move together"
        )


def _mark(table: SeriesTable, is_seen: pl.Series | bool) -> SeriesTable:
    return replace(table, frame=table.frame.with_columns(pl.lit(is_seen).alias(SEEN)))
