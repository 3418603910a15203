"""Choosing the series that get a forecast. One that cannot have any never keeps the others from theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices
from trainer.dataset.encoding import Encoding
from trainer.tasks.forecast.outlook.asked import AHEAD, find_asked_rows
from trainer.tasks.forecast.series.grid import Grid, build_grid
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SERIES,
    ZONE,
    SeriesTable,
    describe_series,
    format_time,
)
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.time.form import TimeWriter
from trainer.tasks.forecast.window.plan import WindowPlan

FATE = "\0fate"
"""The column that says whether a series gets a forecast, or else has ended, has no history, or lacks a known column."""
ANSWERED, ENDED, NEW, LACKING = range(4)
LINE = "\0line"
LEAST_SILENCE = 7
TIMES_LISTED = 4


@dataclass(frozen=True)
class Windows:
    """The windows to forecast for a history."""

    grid: Grid
    origins: Indices


@dataclass(frozen=True)
class Outlook:
    """Which series of a history get a forecast, and the rows that the predictions will have."""

    series: pl.DataFrame
    """A row for each series that is asked for: its ids and its `FATE`."""
    rows: pl.DataFrame
    """The ids, the times and `AHEAD` of the rows of the predictions, and for a plan its `LINE`."""
    writer: TimeWriter
    notes: Sequence[str]
    answered_values: Array = field(default_factory=lambda: np.empty(0))
    """How many values each answered series has."""
    lacked: Sequence[str] = ()
    """The known columns that some series lacks over the horizon."""
    absent_steps: int = 0
    """The steps of answered series that get no forecast, since no row gives their known columns."""
    obstacle: InputError | None = None
    """Why no series is answered, if none is."""


def count_longest_silence(horizon: int, plan: WindowPlan) -> int:
    """The most steps without a target before the origin, after which a series is still taken to go on."""
    return min(max(2 * horizon, plan.season // 2, LEAST_SILENCE), plan.history - 1)


def choose_outlook(
    history: SeriesTable, future: SeriesTable | None, encoding: Encoding, data: DataConfig
) -> tuple[Outlook, Windows | None]:
    """Choose what to forecast from a history, and from a plan `future` if there is one. There may be no windows."""
    forecast, plan = forecast_config(data), WindowPlan.parse(encoding.sampling)
    whole, asked = find_asked_rows(history, future, data, plan.axis)
    series = _summarise_series(whole, data, plan)
    is_live = series[FATE] == ANSWERED
    is_wanted = series[SERIES].is_in(asked.frame[SERIES].implode()) | (future is None)
    rows = asked.frame[[SERIES, *forecast.ids, forecast.time, MOMENT, ZONE, AHEAD]]
    rows = rows if future is None else rows.with_columns(future.lines.sort().rename(LINE))
    notes = [*history.notes, *(future.notes if future else [])]
    outlook = Outlook(series.filter(is_wanted), rows, asked.writer, notes)
    if not (is_live & is_wanted).any():
        return replace(outlook, obstacle=_make_history_error(outlook.series, history, future, data)), None

    live_keys = series[SERIES].filter(is_live).implode()
    live = whole.filter(whole.frame[SERIES].is_in(live_keys))
    grid = build_grid(live, data, plan.axis, forecast.horizon - live.frame[AHEAD].to_numpy())
    steps = grid.ends[:, None] + np.arange(-forecast.horizon, 0)  # (live series, horizon)
    is_candidate = is_wanted.filter(is_live).to_numpy()
    known = [name for name in forecast.known if name in encoding.types]
    blanks = {name: _find_blanks(grid, steps, name, plan) & is_candidate[:, None] for name in known}
    is_lacking = np.any([np.zeros(steps.shape, bool), *blanks.values()], (0, 2))
    is_answered = is_candidate & ~is_lacking
    fates = series[FATE].clone().scatter(is_live.arg_true().filter(is_lacking), LACKING)
    values = np.add.reduceat(grid.has_any(data.target), grid.starts, dtype=int)
    outlook = replace(
        outlook,
        series=series.with_columns(fates).filter(is_wanted),
        answered_values=values[is_answered],
        lacked=[name for name, each in blanks.items() if each.any()],
    )
    if not is_answered.any():
        return replace(outlook, obstacle=_make_blanks_error(grid, steps, blanks)), None
    if future is None and known:
        outlook = replace(outlook, absent_steps=int((~grid.has_any([AHEAD])[steps[is_answered]]).sum()))
    elif future is None:
        others = rows.filter(~pl.col(SERIES).is_in(live_keys))
        rows = pl.concat([_list_steps(grid, steps)[rows.columns], others])
        outlook = replace(outlook, rows=rows.sort(SERIES, maintain_order=True))
    return outlook, Windows(grid, steps[is_answered, 0])


def _make_history_error(
    series: pl.DataFrame, history: SeriesTable, future: SeriesTable | None, data: DataConfig
) -> InputError:
    forecast = forecast_config(data)
    spelling = f", or spell the ids as the history does: {describe_series(history.frame, 0, forecast)}"
    return InputError(
        f"{describe_series(series, 0, forecast)} has no recent value of `{data.target[0]}` to go on from",
        fix=f"give its history too{spelling if forecast.ids and series[FATE][0] == NEW else ''}",
        place=(history if future is None else future).source,
    )


def _summarise_series(table: SeriesTable, data: DataConfig, plan: WindowPlan) -> pl.DataFrame:
    """Give a row to each series of a sorted table, with its ids and the `FATE` that its latest values allow."""
    forecast, frame = forecast_config(data), table.frame
    ahead = frame[AHEAD] * 0 if forecast.gaps == "zero" and plan.axis.is_shared else frame[AHEAD]
    is_first = frame[SERIES].is_first_distinct()
    firsts = np.flatnonzero(is_first)
    latest = [
        np.fmax.reduceat(np.where(frame[name].is_null(), np.nan, ahead), firsts) for name in data.target
    ]
    silences, longest = -np.min(latest, 0), count_longest_silence(forecast.horizon, plan)
    fates = np.select([np.isnan(silences), silences > longest], [NEW, ENDED], ANSWERED)
    return frame[[SERIES, *forecast.ids]].filter(is_first).with_columns(pl.Series(FATE, fates))


def _find_blanks(grid: Grid, steps: Indices, column: str, plan: WindowPlan) -> Array:
    """Mark the steps of each series' horizon at which a known column is needed and lacking.

    It is needed at the steps that have a row, or at all of them if none has.
    """
    has_row = grid.has_any([AHEAD])[steps]
    is_blank = has_row & ~grid.has_any([column])[steps] & (column not in plan.may_be_blank)
    return np.asarray(is_blank | ~has_row.any(1, keepdims=True))


def _make_blanks_error(grid: Grid, steps: Indices, blanks: dict[str, Array]) -> InputError:
    name, is_blank = next((name, each) for name, each in blanks.items() if each.any())
    first, *others = np.flatnonzero(is_blank.any(1))
    own = steps[first][is_blank[first]]
    times = [format_time(grid.times, step) for step in own]
    listed = times if len(times) <= TIMES_LISTED else [*times[: TIMES_LISTED - 1], "…", times[-1]]
    fix = f"list those times with `{name}` in a plan for --future, or add them to the history with the target blank"
    return InputError(
        f"`{name}` is needed over the horizon, and {grid.describe_series(int(first))} lacks it at {', '.join(listed)}"
        + (f"; so do {len(others):,} other series" if others else ""),
        fix="fill it in, since training saw no blank there" if grid.has_any([AHEAD])[own[0]] else fix,
        place=grid.rows.table.place(int(own[0])),
    )


def _list_steps(grid: Grid, steps: Indices) -> pl.DataFrame:
    """Make a row for each of the `(series, horizon)` steps of a grid, with its ids, its times and `AHEAD`."""
    flat = steps.ravel()
    columns = [grid.rows.column(name)[flat] for name in (SERIES, grid.forecast.time, MOMENT, ZONE)]
    ahead = pl.Series(AHEAD, np.tile(np.arange(1.0, steps.shape[1] + 1), len(steps)))
    return pl.DataFrame([*grid.take_ids(grid.series[flat]), *columns, ahead])
