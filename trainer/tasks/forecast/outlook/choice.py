"""Choosing the series that get a forecast. One that cannot have any never keeps the others from theirs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.answer_layout import AnswerLayout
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
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.window.plan import WindowPlan

SILENCE = "\0silence"
"""The column of the steps between a series' last value and the origin. It is null if a target has no value at all."""
LEAST_SILENCE = 7
FEW_VALUES = 4
SERIES_NAMED = 3
TIMES_LISTED = 4


@dataclass(frozen=True)
class Outlook:
    """The windows to forecast for a history, and the rows that their predictions will have."""

    grid: Grid
    origins: Indices
    layout: AnswerLayout
    notes: list[str]


def count_longest_silence(horizon: int, plan: WindowPlan) -> int:
    """The most steps without a target before the origin, after which a series is still taken to go on."""
    return min(max(2 * horizon, plan.season // 2, LEAST_SILENCE), plan.history - 1)


def choose_outlook(
    history: SeriesTable, future: SeriesTable | None, encoding: Encoding, data: DataConfig
) -> Outlook:
    """Choose what to forecast from a history, and from a plan `future` if there is one.

    Raises `InputError` if no series that is asked for can be forecast.
    """
    forecast, plan = forecast_config(data), WindowPlan.parse(encoding.sampling)
    known = [name for name in forecast.known if name in encoding.types]
    whole, asked = find_asked_rows(history, future, data, plan.axis)
    longest = count_longest_silence(forecast.horizon, plan)
    series = _summarise_series(whole, data, plan)
    is_new, is_ended = series[SILENCE].is_null(), (series[SILENCE] > longest).fill_null(False)
    is_wanted = series[SERIES].is_in(asked.frame[SERIES].implode()) | (future is None)
    is_live = ~is_new & ~is_ended
    if not (is_live & is_wanted).any():
        row = is_wanted.arg_true()[0]
        spelling = f", or spell the ids as the history does: {describe_series(history.frame, 0, forecast)}"
        raise InputError(
            f"{describe_series(series, row, forecast)} has no recent value of `{data.target[0]}` to go on from",
            fix=f"give its history too{spelling if forecast.ids and is_new[row] else ''}",
            place=(history if future is None else future).source,
        )
    live = whole.filter(whole.frame[SERIES].is_in(series[SERIES].filter(is_live).implode()))
    grid = build_grid(live, data, plan.axis, forecast.horizon - live.frame[AHEAD].to_numpy())
    steps = grid.ends[:, None] + np.arange(-forecast.horizon, 0)  # (live series, horizon)
    is_candidate = is_wanted.filter(is_live).to_numpy()
    blanks = {name: _find_blanks(grid, steps, name, plan) & is_candidate[:, None] for name in known}
    is_lacking = np.any([np.zeros(steps.shape, bool), *blanks.values()], (0, 2))
    if not (is_answered := is_candidate & ~is_lacking).any():
        raise _make_blanks_error(grid, steps, blanks)
    answered = series[SERIES].filter(is_live).filter(is_answered)
    notes = [*grid.rows.notes, *(future.notes if future else [])]
    lacked = " or ".join(f"`{name}`" for name, each in blanks.items() if each.any())
    reasons = {
        f"no value in the last {longest + 1:,} steps": series.filter(is_ended & is_wanted),
        "no history": series.filter(is_new & is_wanted),
        f"no {lacked} at some steps to forecast": series.filter(is_live).filter(is_lacking),
    }
    notes += _describe_unanswered(reasons, forecast)
    values = np.add.reduceat(grid.has_any(data.target), grid.starts, dtype=int)
    if short := np.count_nonzero(is_answered & (values < FEW_VALUES)):
        notes.append(
            f"{short:,} series have under {FEW_VALUES} values, which is too few to trust a forecast or its interval"
        )
    rows = asked.frame
    if future is None and not known:
        others = rows.filter(~pl.col(SERIES).is_in(answered.implode()))
        rows = pl.concat([_list_steps(grid, steps), others], how="diagonal").sort(SERIES, maintain_order=True)
    elif future is None and (absent := (~grid.has_any([AHEAD])[steps[is_answered]]).sum()):
        notes.append(
            f"{absent:,} steps of the horizon have no row with their known columns, and so get no forecast"
        )
    layout = _lay_out(rows, answered, asked, forecast)
    return Outlook(grid, steps[is_answered, 0], layout, notes)


def _summarise_series(table: SeriesTable, data: DataConfig, plan: WindowPlan) -> pl.DataFrame:
    """Give a row to each series of a sorted table, with its ids and `SILENCE`."""
    forecast, frame = forecast_config(data), table.frame
    ahead = frame[AHEAD] * 0 if forecast.gaps == "zero" and plan.axis.is_shared else frame[AHEAD]
    is_first = frame[SERIES].is_first_distinct()
    firsts = np.flatnonzero(is_first)
    latest = [
        np.fmax.reduceat(np.where(frame[name].is_null(), np.nan, ahead), firsts) for name in data.target
    ]
    silences = pl.Series(SILENCE, -np.min(latest, 0), nan_to_null=True)
    return frame[[SERIES, *forecast.ids]].filter(is_first).with_columns(silences)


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


def _describe_unanswered(reasons: dict[str, pl.DataFrame], forecast: ForecastConfig) -> list[str]:
    """Write one note that counts the series without a forecast by their reason, and names a few, or write none."""

    def name_some(series: pl.DataFrame) -> str:
        names = [describe_series(series, row, forecast) for row in range(min(len(series), SERIES_NAMED))]
        return "; ".join([*names, *(["…"] if len(series) > SERIES_NAMED else [])])

    parts = [
        f"{len(each):,} with {reason} ({name_some(each)})" for reason, each in reasons.items() if len(each)
    ]
    total = sum(map(len, reasons.values()))
    return [f"no forecast for {total:,} series: {', and '.join(parts)}"] if total else []


def _list_steps(grid: Grid, steps: Indices) -> pl.DataFrame:
    """Make a row for each of the `(series, horizon)` steps of a grid, with its ids, its times and `AHEAD`."""
    flat = steps.ravel()
    columns = [grid.rows.column(name)[flat] for name in (SERIES, grid.forecast.time, MOMENT, ZONE)]
    ahead = pl.Series(AHEAD, np.tile(np.arange(1.0, steps.shape[1] + 1), len(steps)))
    return pl.DataFrame([*grid.take_ids(grid.series[flat]), *columns, ahead])


def _lay_out(
    rows: pl.DataFrame, answered: pl.Series, form: SeriesTable, forecast: ForecastConfig
) -> AnswerLayout:
    """Give the predictions these `rows`, with times as `form` writes them. `answered` has the series of each window."""
    windows = rows[SERIES].replace_strict(answered, range(len(answered)), default=None, return_dtype=pl.Int64)
    places = windows * forecast.horizon + rows[AHEAD].cast(pl.Int64, strict=False) - 1
    times = form.writer.write(rows[forecast.time], rows[MOMENT], rows[ZONE])
    return AnswerLayout(pl.DataFrame([*(rows[name] for name in forecast.ids), times]), places, len(answered))
