"""Series with a row for every step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Rows, as_float64, first_true
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SERIES,
    ZONE,
    SeriesTable,
    are_filled,
    continues_series,
    describe_series,
    find_last_filled,
    format_time,
)
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.time.form import TimeWriter

MOST_STEPS_PER_ROW = 10
MOST_ZEROS_PER_ROW = 200
SPARE_STEPS = 10_000
"""The steps that a grid may have in addition to the limit that its number of rows sets.

A larger grid would be nearly empty, which suggests a mistyped time.
"""
LAST_YEAR = 9999


@dataclass(frozen=True)
class Grid:
    """All series, one after another, with a row for every step.

    A step that the file lacks has only its id and time, and the line number of the row before it.
    """

    rows: Rows
    starts: Indices
    """For each series, its first step."""
    ends: Indices
    """For each series, the step after its last."""
    forecast: ForecastConfig
    axis: TimeAxis
    writer: TimeWriter

    @cached_property
    def series(self) -> Indices:
        """For each step, the number of its series."""
        return np.repeat(np.arange(len(self.starts)), self.ends - self.starts)

    def find_series(self, steps: Indices) -> Indices:
        """The number of each step's series. Unlike `series`, this takes no memory for the other steps."""
        return np.searchsorted(self.starts, steps, "right") - 1

    @property
    def times(self) -> pl.Series:
        """The local time, or the step number, of each step."""
        return self.rows.column(self.forecast.time)

    @cached_property
    def moments(self) -> Array:
        """For each step, a number that orders it among the steps of all series."""
        return as_float64(self.rows.column(MOMENT))

    def write_times(self, steps: Indices) -> pl.Series:
        """Write the times of `steps` in the form and the zone of the source."""
        return self.writer.write(
            *(self.rows.column(name)[steps] for name in (self.forecast.time, MOMENT, ZONE))
        )

    @cached_property
    def ids(self) -> pl.DataFrame:
        """The id columns, with a row for each series in its commonest spelling. A single series has no columns."""
        names = self.forecast.ids
        if not names:
            return pl.DataFrame()
        count, frame = "\0count", self.rows.table.frame
        counts = pl.DataFrame([frame[name] for name in (SERIES, *names)]).group_by(pl.all()).len(count)
        ranked = counts.sort(pl.nth(0), -pl.col(count).cast(pl.Int64), pl.nth(range(1, len(names) + 1)))
        return ranked.filter(ranked[SERIES].is_first_distinct())[:, 1:-1]

    @cached_property
    def names(self) -> Array:
        """For each series, its ids in one text for the report, which is empty if there are no id columns."""
        if not self.forecast.ids:
            return np.array([""])
        return self.ids.select(pl.concat_str(pl.all(), separator=" / ")).to_series().to_numpy()

    def take_ids(self, series: Indices) -> list[pl.Series]:
        """The id columns, with a row for each of these series."""
        return [column[series] for column in self.ids]

    def describe_series(self, series: int) -> str:
        return describe_series(self.ids, series, self.forecast)

    def has_any(self, columns: list[str]) -> Array:
        """For each step, whether any of `columns` has a value."""
        return are_filled(self.rows.table, columns)

    def find_end_of(self, flags: Array) -> Indices:
        """For each series, the step after the last one that `flags` marks, or the series' start if none is marked."""
        return np.maximum(
            np.maximum.reduceat(np.where(flags, np.arange(len(flags)) + 1, 0), self.starts), self.starts
        )


def build_grid(table: SeriesTable, data: DataConfig, axis: TimeAxis, run_on: Array | int = 0) -> Grid:
    """Give each series a row for every step.

    `run_on` has a number for each row. A series goes on for at least that many steps after its last row.
    With `gaps: zero`, the targets are 0 at each step without a row, up to the table's last filled target.
    """
    forecast = forecast_config(data)
    is_same = continues_series(table)
    gaps, is_off = axis.frequency.count_steps_between(axis.get_counted_times(table, forecast))
    if (row := first_true(is_off & is_same)) is not None:
        raise InputError(
            f"`{forecast.time}` goes {_describe_gap(table, forecast, row)}, but otherwise {axis.frequency}",
            fix="correct it, or resample the series to one frequency",
            place=table.place(row + 1),
        )
    # Each row stands for its own step and the absent ones after it.
    is_last = np.r_[~is_same, True]
    gaps = np.r_[np.where(is_same, gaps, 1), 1]
    to_end = np.zeros(len(gaps))
    if forecast.gaps == "zero":
        to_end = np.nan_to_num(count_steps_to_end(table, data, axis, is_shared=axis.is_shared))
    gaps = np.where(is_last, np.maximum(to_end, 0) + 1, gaps)
    _require_enough_rows(table, gaps, is_last, forecast, axis)
    spans = np.where(is_last, np.maximum(gaps, run_on + 1), gaps).astype(np.intp)
    ends = np.cumsum(spans)[is_last]
    if spans.max() > 1:
        source = np.repeat(np.arange(len(spans)), spans)
        offsets = np.arange(len(source)) - (np.cumsum(spans) - spans)[source]
        table = _fill_steps(table.take(source), offsets, offsets <= to_end[source], data, axis)
    grid = Grid(Rows(table, notes=table.notes), np.r_[0, ends[:-1]], ends, forecast, axis, table.writer)
    _require_room(grid)
    return grid


def count_steps_to_end(table: SeriesTable, data: DataConfig, axis: TimeAxis, *, is_shared: bool) -> Array:
    """For each row, count the steps to the last row that has a target value, or give NaN if there is no such row.

    With `is_shared` that is the last of the whole table, and without it the last of the row's own series.
    """
    if (end := table.end or find_last_filled(table, data.target)) is None:
        return np.full(len(table.lines), np.nan)
    steps = axis.count_steps_to(table, end, forecast_config(data))
    if is_shared:
        return steps
    rows = pl.DataFrame(
        {"series": table.frame[SERIES], "steps": steps, "is_filled": are_filled(table, data.target)}
    )
    own_end = pl.col("steps").filter("is_filled").min().over("series")
    return rows.select(pl.col("steps") - own_end).to_series().to_numpy()


def _fill_steps(
    table: SeriesTable, offsets: Array, is_zero: Array, data: DataConfig, axis: TimeAxis
) -> SeriesTable:
    """Turn copies of rows into the steps that the file lacks. Each copy moves `offsets` steps on, and is blanked.

    Where `is_zero` is true, the targets become 0. With `gaps: zero`, the columns in `data.forecast.known` keep their
    copied values, since a blank there would leak to the model that the target is 0.
    """
    forecast = forecast_config(data)
    frame, is_given = table.frame, pl.Series(offsets == 0)
    is_known = is_given | (forecast.gaps == "zero")
    columns = [frame[each.name].zip_with(is_given, each) for each in axis.move(table, forecast, offsets)]
    for name in set(frame.columns) - {*forecast.ids, forecast.time, MOMENT, ZONE, SERIES}:
        values = pl.when(is_known if name in forecast.known else is_given).then(frame[name])
        filled = values.when(pl.Series(is_zero)).then(0.0) if name in data.target else values
        columns.append(pl.select(filled).to_series().alias(name))
    return replace(table, frame=frame.with_columns(columns))


def _describe_gap(table: SeriesTable, forecast: ForecastConfig, row: int) -> str:
    times = table.frame[forecast.time]
    return f"from {format_time(times, row)} to {format_time(times, row + 1)}"


def _require_enough_rows(
    table: SeriesTable, gaps: Array, is_last: Array, forecast: ForecastConfig, axis: TimeAxis
) -> None:
    most = MOST_ZEROS_PER_ROW if forecast.gaps == "zero" else MOST_STEPS_PER_ROW
    if gaps.sum() <= most * len(gaps) + SPARE_STEPS:
        return
    row = int(gaps.argmax())
    if is_last[row]:
        row = int(as_float64(table.frame[MOMENT]).argmax())
        cause, place = f"the last time is {format_time(table.frame[forecast.time], row)}", table.place(row)
    else:
        cause, place = f"the longest gap is {_describe_gap(table, forecast, row)}", table.place(row + 1)
    raise InputError(
        f"`{forecast.time}` goes {axis.frequency}, but {1 - len(gaps) / gaps.sum():.0%} of those steps are missing; "
        + cause,
        fix="correct that time, or resample the series to a lower frequency",
        place=place,
    )


def _require_room(grid: Grid) -> None:
    """Reject steps whose times a date or a float cannot hold."""
    times = grid.times
    if times.dtype.is_temporal():
        years = [each.dt.year() for each in (times, grid.rows.column(MOMENT))]
        is_beyond = ~(years[0].is_between(1, LAST_YEAR) & years[1].is_between(1, LAST_YEAR)).fill_null(False)
        step, problem = first_true(is_beyond), f"its steps would leave the years 1 to {LAST_YEAR}"
    else:
        goes_on = np.diff(grid.series).astype(bool) | (np.diff(times.to_numpy()) > 0)
        step, problem = first_true(~goes_on), "it is too large for the next step to differ from it"
    if step is not None:
        raise InputError(
            f"`{grid.forecast.time}` of {grid.describe_series(grid.series[step])} cannot go on: {problem}",
            fix="correct that time",
            place=grid.rows.table.place(step),
        )
