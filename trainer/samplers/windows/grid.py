"""Putting the rows of a table in order, with a row for every step of every series."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, counted
from trainer.config.data import ForecastConfig
from trainer.data.rows import Array, Indices, Rows, first_true
from trainer.samplers.windows.frequency import Frequency
from trainer.tables.table import Table

MOST_STEPS_PER_ROW = 10
SPARE_STEPS = 10_000
"""With more steps than these two allow, nearly all would be missing: a time is mistyped, or there is no grid."""


@dataclass(frozen=True)
class Grid:
    """The series lie one after another. A missing step has only its id and time, and the line of the row before."""

    rows: Rows
    starts: Indices
    ends: Indices
    forecast: ForecastConfig

    @cached_property
    def series(self) -> Indices:
        """For each step, the number of its series."""
        return np.repeat(np.arange(len(self.starts)), self.ends - self.starts)

    @property
    def times(self) -> pl.Series:
        return self.rows.column(self.forecast.time)

    @property
    def ids(self) -> pl.Series | None:
        """Of each series."""
        return self.rows.column(self.forecast.id)[self.starts] if self.forecast.id else None

    def name_of(self, series: int) -> str:
        return "the series" if self.ids is None else f"`{self.forecast.id}` {self.ids[int(series)]}"

    def has_any(self, columns: list[str]) -> Array:
        """For each step, whether one of these columns is filled."""
        return np.asarray(np.any([self.rows.column(name).is_not_null().to_numpy() for name in columns], 0))

    def after_last(self, flags: Array) -> Indices:
        """For each series, the step after the last flagged one; its start if there is none."""
        return np.maximum(
            np.maximum.reduceat(np.where(flags, np.arange(len(flags)) + 1, 0), self.starts), self.starts
        )


def time_text(times: pl.Series, row: int) -> str:
    time = times[int(row)]
    if isinstance(time, float):
        return f"{time:.15g}"
    return str(time).removesuffix(" 00:00:00") if are_days(times) else str(time)


def are_days(times: pl.Series) -> bool:
    return (times == times.dt.truncate("1d")).all()


def in_time_order(table: Table, forecast: ForecastConfig) -> Table:
    """By id and time, each pair of which must occur once. Categories become plain strings."""
    keys = [name for name in (forecast.id, forecast.time) if name]
    if not len(table.lines):
        raise InputError("there are no rows", fix="give a row for each step", place=table.source)
    for name in keys:
        if (row := first_true(table.frame[name].is_null())) is not None:
            raise InputError(
                f"`{name}` is blank", fix="fill it in, or remove the row", place=table.place(row)
            )
    table = replace(table, frame=table.frame.with_columns(pl.selectors.enum().cast(pl.String)))
    order = table.frame.select(pl.arg_sort_by(keys, maintain_order=True)).to_series().to_numpy()
    table = table.take(order.astype(np.intp))
    times = table.frame[forecast.time]
    repeats = np.r_[False, continues(table, forecast) & (times[1:] == times[:-1]).to_numpy()]
    if not repeats.any():
        return table
    is_explained = _clocks_go_back(times) & ~np.roll(repeats, 1)
    if (row := first_true(repeats & ~is_explained)) is not None:
        series = f" of `{forecast.id}` {table.frame[forecast.id][row]}" if forecast.id else ""
        fix = "keep one row for each time, or add them up"
        raise InputError(
            f"`{forecast.time}` {time_text(times, row)}{series} is also at {table.place(row - 1)}",
            fix=fix
            if forecast.id
            else f"name the column that tells the series apart as `data.forecast.id`; or {fix}",
            place=table.place(row),
        )
    note = f"{counted(int(repeats.sum()), 'row')} of an hour that repeats when the clocks go back left out"
    return replace(table.filter(pl.Series(~repeats)), notes=[*table.notes, note])


def continues(table: Table, forecast: ForecastConfig) -> Array:
    """For each ordered row but the last, whether the next is of the same series."""
    if forecast.id is None:
        return np.ones(len(table.lines) - 1, bool)
    ids = table.frame[forecast.id]
    return (ids[1:] == ids[:-1]).to_numpy()


def _clocks_go_back(times: pl.Series) -> Array:
    """In the night to the Sunday on which that happens in Europe, North America, Australia or New Zealand."""
    if not times.dtype.is_temporal():
        return np.zeros(len(times), bool)
    month, day = times.dt.month(), times.dt.day()
    is_the_week = ((month == 10) & (day >= 25)) | (month.is_in([4, 11]) & (day <= 7))
    return (is_the_week & (times.dt.weekday() == 7) & times.dt.hour().is_between(1, 3)).to_numpy()


def on_grid(table: Table, forecast: ForecastConfig, frequency: Frequency, extra_steps: int = 0) -> Grid:
    """`table` is in time order. Each series gets `extra_steps` after its last row."""
    times, is_same = table.frame[forecast.time], continues(table, forecast)
    gaps, is_off = frequency.steps_between(times)
    if (row := first_true(is_off & is_same)) is not None:
        raise InputError(
            f"`{forecast.time}` goes from {time_text(times, row)} to {time_text(times, row + 1)}, "
            f"but otherwise {frequency}",
            fix="correct it, or resample the series to one frequency",
            place=table.place(row + 1),
        )
    gaps = np.where(is_same, gaps, 1)
    if gaps.sum() > MOST_STEPS_PER_ROW * len(times) + SPARE_STEPS:
        row = int(gaps.argmax())
        raise InputError(
            f"`{forecast.time}` goes {frequency}, but {1 - len(times) / gaps.sum():.0%} of those steps are missing; "
            f"the longest gap is from {time_text(times, row)} to {time_text(times, row + 1)}",
            fix="correct that time, or resample the series to a lower frequency",
            place=table.place(row + 1),
        )
    # Each row stands for its own step and the missing ones after it.
    is_last = np.r_[~is_same, True]
    spans = np.r_[gaps, 1].astype(np.intp) + extra_steps * is_last
    ends = np.cumsum(spans)[is_last]
    if spans.max() > 1:
        source = np.repeat(np.arange(len(spans)), spans)
        offsets = np.arange(len(source)) - (np.cumsum(spans) - spans)[source]
        table, is_given = table.take(source), pl.Series(offsets == 0)
        times = table.frame[forecast.time]
        others = [name for name in table.frame.columns if name not in (forecast.id, forecast.time)]
        filled = [pl.when(is_given).then(table.frame[name]).alias(name) for name in others]
        times = times.zip_with(is_given, frequency.later(times, offsets))
        table = replace(table, frame=table.frame.with_columns(times, *filled))
    return Grid(Rows(table, notes=table.notes), np.r_[0, ends[:-1]], ends, forecast)
