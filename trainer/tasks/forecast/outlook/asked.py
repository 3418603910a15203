"""The rows for which a forecast is asked: those of a plan, or else the history's own rows after its last target."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError, counted, listing
from layers.tasks.forecast.window.spec import FUTURE
from trainer.config.data import DataConfig
from trainer.data.rows import Array, first_true
from trainer.readers.tables.files.header import MissingColumns
from trainer.tasks.forecast.series.grid import count_steps_to_end
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SERIES,
    SeriesTable,
    describe_series,
    find_last_filled,
    format_time,
    sort_series,
    stack_tables,
)
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.window.origins import is_cut_once

AHEAD = "\0ahead"
"""The column of each row's steps after the history's last target: 1 at the origin, 0 or less in the past.

It is NaN for a series that goes on from its own end and has no target at all.
"""


@contextmanager
def name_as_plan(columns: list[str]) -> Iterator[None]:
    """Within the block, an error is about a plan that needs these `columns`. One in memory is called `future`."""
    try:
        yield
    except MissingColumns as error:
        fix = f"add it; a plan needs the ids, the time and the known columns: {listing(columns)}"
        raise InputError.of(
            replace(each, problem=f"the plan {each.problem.removeprefix('frame ')}", fix=fix)
            for each in error.mistakes
        ) from None
    except InputError as error:
        raise InputError.of(
            replace(each, place=re.sub(r"^frame\b(?=:|$)", FUTURE, each.place)) for each in error.mistakes
        ) from None


def shares_origin(data: DataConfig, axis: TimeAxis) -> bool:
    """Whether all series are forecast from the history's last time, and not each from its own last target."""
    forecast = forecast_config(data)
    return is_cut_once(forecast, axis) or (forecast.gaps == "zero" and axis.is_shared)


def find_asked_rows(
    history: SeriesTable, future: SeriesTable | None, data: DataConfig, axis: TimeAxis
) -> tuple[SeriesTable, SeriesTable]:
    """Give the sorted rows of the past and of the horizon together, and those of the horizon alone, all with `AHEAD`.

    The rows of a plan `future` replace any that the history has after its last target, and are given in their own
    order.
    """
    forecast = forecast_config(data)
    whole = history
    if future is not None:
        future = future.take(future.lines.arg_sort().to_numpy().astype(np.intp))
        lacking = [each.clear(len(future.lines)) for each in history.frame if each.name not in future.frame]
        times = _date_like_history(future, history, data, axis)
        whole = stack_tables(history, replace(future, frame=future.frame.with_columns(*lacking, *times)))
        whole = replace(whole, end=history.end)
    ahead = -count_steps_to_end(whole, data, axis, is_shared=shares_origin(data, axis))
    whole = replace(whole, frame=whole.frame.with_columns(pl.Series(AHEAD, ahead)), notes=history.notes)
    is_past = ahead <= 0
    if future is None:
        is_asked = ~is_past & ~(ahead > forecast.horizon)
        return whole.filter(pl.Series(is_past | is_asked)), whole.filter(pl.Series(is_asked))
    is_asked = np.arange(len(ahead)) >= len(history.lines)
    asked = whole.filter(pl.Series(is_asked))
    asked = replace(asked, frame=asked.frame.with_columns(future.frame[[forecast.time, MOMENT]]))
    _check_plan(asked, ahead[is_asked], history, data, axis)
    return sort_series(whole.filter(pl.Series(is_past | is_asked)), forecast, merges_repeats=False), asked


def _date_like_history(
    plan: SeriesTable, history: SeriesTable, data: DataConfig, axis: TimeAxis
) -> list[pl.Series]:
    """Give the columns of a plan's times, with each month on the day that stands for a month in the history.

    Counted in days, 31 January would be taken for the step of 1 February. Other frequencies need no change.
    """
    forecast, frequency = forecast_config(data), axis.frequency
    if frequency.unit != "month":
        return []
    times = plan.frame[forecast.time]
    last = history.take(np.full(len(times), history.frame[MOMENT].arg_max(), np.intp))
    own, other = (12 * each.dt.year() + each.dt.month() for each in (times, last.frame[forecast.time]))
    steps, rest = np.divmod((own - other).to_numpy(), int(frequency.step))
    if (row := first_true(rest != 0)) is not None:
        raise InputError(
            f"`{forecast.time}` {format_time(times, row)} is no step of the history, which goes {frequency} "
            f"and ends at {format_time(last.frame[forecast.time], 0)}",
            fix="date each period by the same month as the history does",
            place=plan.place(row),
        )
    return axis.move(last, forecast, steps)


def _check_plan(
    plan: SeriesTable, ahead: Array, history: SeriesTable, data: DataConfig, axis: TimeAxis
) -> None:
    """Reject a row of a plan that is not one of the steps of the horizon."""
    forecast = forecast_config(data)
    is_closed = axis.frequency.are_closed(axis.get_counted_times(plan, forecast))
    is_early, is_late = ahead < 1, ahead > forecast.horizon
    if (row := first_true(is_closed | is_early | is_late)) is None:
        return
    subject = f"`{forecast.time}` {format_time(plan.frame[forecast.time], row)}"
    if is_closed[row]:
        problem = f"{subject} is no step of the model, which goes {axis.frequency}"
        raise InputError(problem, fix="remove such rows from the plan", place=plan.place(row))
    if shares_origin(data, axis):
        last = history.end or find_last_filled(history, data.target)
    else:
        last = find_last_filled(history.filter(history.frame[SERIES] == plan.frame[SERIES][row]), data.target)
        subject += f" of {describe_series(plan.frame, row, forecast)}"
    assert last is not None
    end = format_time(last.frame[forecast.time], 0)
    if is_early[row]:
        problem = f"{subject} is not after the history, which ends at {end}"
        fix, count = "remove such rows from the plan, or end the history before them", is_early.sum()
    else:
        problem = (
            f"{subject} is {ahead[row]:,.0f} steps after the history, which ends at {end}, "
            f"and the model forecasts {forecast.horizon:,}"
        )
        fix = (
            "remove such rows from the plan, bring the history up to date, "
            f"or train with `data.forecast.horizon={np.nanmax(ahead):.0f}`"
        )
        count = is_late.sum()
    others = f"; the plan has {counted(int(count), 'row')} like it" if count > 1 else ""
    raise InputError(problem + others, fix=fix, place=plan.place(row))
