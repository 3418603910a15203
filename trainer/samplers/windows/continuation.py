"""A file of later rows, joined to the series that it continues."""

from dataclasses import replace

import numpy as np
import polars as pl

from trainer.config.data import DataConfig
from trainer.data.rows import Indices
from trainer.data.tally import Tally
from trainer.samplers.windows.grid import Grid, in_time_order, on_grid
from trainer.samplers.windows.plan import WindowPlan
from trainer.tables.table import LINES_PER_FILE, Table

SEEN = "\0seen"


def continued(
    earlier: Table | None, later: Table, plan: WindowPlan, data: DataConfig, tally: Tally
) -> tuple[Grid, Indices]:
    """The whole series, and in each the first step to score. Both tables are in time order.

    Scoring starts after the last target of `earlier`. A series that is new starts with its own history.
    """
    forecast = data.forecast
    assert forecast is not None
    table = (earlier and _joined(earlier, later, data, tally)) or _marked(later, False)
    grid = on_grid(table, forecast, plan.frequency)
    is_filled, is_seen = grid.has_any(data.target), grid.rows.column(SEEN).fill_null(False).to_numpy()
    is_new, steps = is_filled & ~is_seen, np.arange(len(is_seen))
    after_seen, lengths = grid.after_last(is_seen), grid.after_last(is_filled) - grid.starts
    has_row = grid.rows.column(SEEN).is_not_null().to_numpy()
    first_rows = np.minimum.reduceat(np.where(has_row & ~is_seen, steps, len(steps)), grid.starts)
    own_history = np.clip(np.maximum(lengths - forecast.horizon, lengths // 2), 1, plan.history)
    is_alone = after_seen == grid.starts
    if count := int(np.count_nonzero(is_alone & np.logical_or.reduceat(is_new, grid.starts))):
        tally.remarks.append(
            f"{count:,} series have no earlier rows, so their first steps are history and not scored"
        )
    return grid, np.where(is_alone, grid.starts + own_history, first_rows)


def _joined(earlier: Table, later: Table, data: DataConfig, tally: Tally) -> Table | None:
    """`None` if all of `later` lies within `earlier`. Where they overlap, `later` has the say."""
    forecast = data.forecast
    assert forecast is not None

    def keyed(table: Table) -> pl.DataFrame:
        ids = table.frame[forecast.id] if forecast.id else pl.repeat("", len(table.lines), eager=True)
        is_filled = pl.DataFrame([table.frame[name] for name in data.target]).select(
            pl.any_horizontal(pl.all().is_not_null())
        )
        return pl.DataFrame({"id": ids, "time": table.frame[forecast.time], "filled": is_filled.to_series()})

    old, new = keyed(earlier), keyed(later)
    lasts = old.filter("filled").group_by("id").agg(last=pl.max("time"))
    firsts = new.group_by("id").agg(first=pl.min("time"))
    new, old = (
        new.join(lasts, "id", "left", maintain_order="left"),
        old.join(firsts, "id", "left", maintain_order="left"),
    )
    is_seen = (new["time"] <= new["last"]).fill_null(False)
    if not (new["filled"] & ~is_seen).any():
        tally.remarks.append("its times all lie within those of training, so its scores flatter the model")
        return None
    if is_seen.any():
        tally.remarks.append(
            f"{is_seen.sum():,} rows at times that training has seen are history and not scored"
        )
    earlier = earlier.filter((old["time"] < old["first"]).fill_null(False))
    return in_time_order(_stacked(_marked(earlier, True), _marked(later, is_seen)), forecast)


def extended(earlier: Table, later: Table, data: DataConfig) -> Table:
    """All the series of both, as the past of a third file."""
    assert data.forecast is not None
    keys = [name for name in (data.forecast.id, data.forecast.time) if name]
    is_replaced = earlier.frame[keys].to_struct().is_in(later.frame[keys].to_struct().implode())
    return in_time_order(_stacked(earlier.filter(~is_replaced), later), data.forecast)


def _stacked(earlier: Table, later: Table) -> Table:
    """With the columns of `later`, and each row's own file and line."""
    files = [*(earlier.files or [earlier.source])]
    frame = pl.concat([earlier.frame[later.frame.columns], later.frame])
    lines = pl.concat([earlier.lines, later.lines + LINES_PER_FILE * len(files)])
    return Table(frame, later.source, lines, [*files, *(later.files or [later.source])], later.notes)


def _marked(table: Table, is_seen: pl.Series | bool) -> Table:
    return replace(table, frame=table.frame.with_columns(pl.lit(is_seen).alias(SEEN)))
