"""The time axis of a forecast: how its times are written, in which zone they lie, and which of them exist."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from layers.errors import InputError, counted
from layers.options import Options
from trainer.config.data import DataConfig
from trainer.data.rows import Array, first_true
from trainer.data.table import Table
from trainer.readers.tables.cells.columns import Column
from trainer.tasks.forecast.series.gaps import may_skip_zeros
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SERIES,
    ZONE,
    SeriesTable,
    continues_series,
    describe_series,
    format_time,
    make_series_keys,
    number_series,
    require_keys,
    sort_series,
)
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.time.form import TimeForm
from trainer.tasks.forecast.time.frequency import FREQUENT, Frequency
from trainer.tasks.forecast.time.zones import UTC, name_zones, to_local, to_utc

SECONDS_PER_HOUR = 3600
LEAST_GAPS = 8
"""The fewest gaps that show a series to have a lower frequency. With fewer, equal gaps may be chance."""
UNEVENNESS = 1.2
"""The factor by which a regular series' gaps may vary when they are counted in steps of a higher frequency.

For example, months differ in their number of business days.
"""


class TimeAxis(Options):
    """What training learnt about the time column. It reads any source's times, and moves them on by whole steps."""

    form: TimeForm
    frequency: Frequency = Frequency(unit="number", step=1)
    zones: list[str] = []
    """The time zones of the training rows. If there is only one, times in UTC or with no zone are shown in it."""
    follows_clock: bool = True
    """Whether steps keep their local time when the clocks change, as days do, or their length, as hours do."""
    is_shared: bool = True
    """Whether all series share one clock. False if each counts its own steps from 0 or 1."""
    tidies_rows: bool = True
    """Whether to merge ids that look the same, and to average the two rows of an hour that daylight saving repeats."""
    mixes_frequencies: bool = False
    """Whether a series may have a lower frequency than the others, with the steps between taken as missing."""

    @classmethod
    def learn(cls, table: Table, data: DataConfig, day_first: bool | None) -> tuple[Self, SeriesTable]:
        """Learn the axis of a training table, and return it with the table as that axis reads it.

        `day_first` is the order of day and month that the table's other dates show.
        """
        forecast = forecast_config(data)
        require_keys(table, forecast)
        column = Column(table.frame[forecast.time], table)
        form = TimeForm.learn(column, data.format, data.types.get(forecast.time), day_first)
        if form is None:
            problem = f"`{forecast.time}` holds no times, but values such as `{column.cells[0]!s:.40}`"
            fix = "name a column of step numbers, or of dates such as `2024-03-25`, `Mar 2024` or `2024Q1`"
            raise InputError(problem, fix=fix, key=("data", "forecast", "time"))
        axis = cls(form=form)
        series = axis.read(table, data)
        for _ in range(2):  # a series too short to show its zone takes that of a longer one
            zones = sorted(series.frame[ZONE].drop_nulls().unique())
            if zones != axis.zones:
                axis = axis.clone(zones=zones)
                series = axis.read(table, data)
        return axis._learn_frequency(series, data), series

    def _learn_frequency(self, table: SeriesTable, data: DataConfig) -> Self:
        forecast = forecast_config(data)
        local, moments = table.frame[forecast.time], table.frame[MOMENT]
        is_same, is_sparse = continues_series(table), may_skip_zeros(table, data)
        frequency = Frequency.infer(local, is_same, may_be_sparse=is_sparse)
        follows_clock = True
        if not local.equals(moments):
            is_brief = frequency.unit == "second" and frequency.step <= SECONDS_PER_HOUR
            keeps_hours = local.dt.time().n_unique() <= moments.dt.time().n_unique()
            follows_clock = frequency.slots is not None or (keeps_hours and not is_brief)
            if not follows_clock:
                frequency = Frequency.infer(moments, is_same, may_be_sparse=is_sparse)
        firsts = local.filter(np.r_[True, ~is_same])
        are_own_counts = frequency.unit == "number" and firsts.is_between(0, frequency.step).all()
        return self.clone(
            frequency=frequency.to_dict(), follows_clock=follows_clock, is_shared=not are_own_counts
        )

    def read(self, table: Table, data: DataConfig, repeat_remedy: str | None = None) -> SeriesTable:
        """Read a table's time column, and sort its rows by series and time. Categories become plain strings.

        `repeat_remedy` replaces the usual advice in the error for two rows of one series and time.
        """
        forecast = forecast_config(data)
        require_keys(table, forecast)
        frame = table.frame.with_columns(pl.selectors.enum().cast(pl.String))
        frame = frame.with_columns(make_series_keys(frame, forecast, tidies=self.tidies_rows))
        series = frame[SERIES].rank("dense").to_numpy().astype(np.intp)
        times = self.form.read(Column(frame[forecast.time], table), data.format)
        zones = name_zones(times.moments, times.zones, series, self.zones)
        shown_in = self._choose_calendar_zones(zones)
        moments = to_utc(times.moments, shown_in.set(zones.is_not_null(), None))
        local = to_local(moments, shown_in.set(zones.is_null(), None))
        local = local.zip_with(zones.is_not_null(), times.moments)
        frame = frame.with_columns(local.alias(forecast.time), moments.alias(MOMENT), zones.alias(ZONE))
        parts: dict[str, Any] = {field.name: getattr(table, field.name) for field in fields(Table)}
        parts["frame"] = frame
        return sort_series(
            SeriesTable(**parts, writer=times.writer),
            forecast,
            merges_repeats=self.tidies_rows,
            remedy=repeat_remedy,
        )

    def _choose_calendar_zones(self, zones: pl.Series) -> pl.Series:
        """The zone whose clock each row's calendar follows: the row's own, or the single zone of training."""
        if len(self.zones) != 1:
            return zones
        (home,) = self.zones
        return zones.set((zones == UTC).fill_null(True) | (home == UTC), home)

    def get_counted_times(self, table: Table, forecast: ForecastConfig) -> pl.Series:
        """The timestamps that measure time steps: local ones if steps follow daylight saving, and otherwise UTC."""
        return table.frame[forecast.time if self.follows_clock else MOMENT]

    def count_steps_to(self, table: Table, end: Table, forecast: ForecastConfig) -> Array:
        """Count the whole steps from each row of a table to the one row of `end`. Later rows give negative counts."""
        times = pl.concat(self.get_counted_times(each, forecast) for each in (table, end))
        return self.frequency.count_steps_to(times, len(times) - 1)[:-1]

    def move(self, table: Table, forecast: ForecastConfig, steps: Array) -> list[pl.Series]:
        """Move each row on by its number of `steps`, and return the new time column and the new `MOMENT` column."""
        later, zones = (
            self.frequency.move_on(self.get_counted_times(table, forecast), steps),
            table.frame[ZONE],
        )
        shown_in = self._choose_calendar_zones(zones)
        if self.follows_clock:
            local, moments = later, to_utc(later, shown_in)
        else:
            local, moments = to_local(later, shown_in), later
        return [local.alias(forecast.time), moments.alias(MOMENT)]

    def conform(self, table: SeriesTable, forecast: ForecastConfig) -> SeriesTable:
        """Make a table fit the frequency of training. Series of another frequency raise `InputError`.

        A few rows at times that the calendar excludes, such as a Sunday among business days, are dropped with a note.
        """
        self._check_all_series(table, forecast)
        return self.conform_part(table, forecast)

    def _check_all_series(self, table: SeriesTable, forecast: ForecastConfig) -> None:
        times, is_same = self.get_counted_times(table, forecast), continues_series(table)
        is_closed = self.frequency.are_closed(times)
        steps, is_off = self.frequency.count_steps_between(times)
        is_all = is_closed.mean() > FREQUENT or is_off[is_same].sum() > is_same.sum() / 2
        is_sparse = forecast.gaps == "zero"
        if is_all or _find_coarser_series(
            steps[is_same], np.zeros(is_same.sum()), LEAST_GAPS if is_sparse else 2
        ):
            self._require_same_frequency(table, forecast, "the rows go", first_true(is_closed) or 0)

    def conform_part(self, table: SeriesTable, forecast: ForecastConfig) -> SeriesTable:
        """Conform some of a table's series, which are too few to judge the table by."""
        times, is_same = self.get_counted_times(table, forecast), continues_series(table)
        if forecast.gaps != "zero" and not self.mixes_frequencies:
            steps, series = self.frequency.count_steps_between(times)[0], number_series(table)
            if coarser := _find_coarser_series(steps[is_same], series[1:][is_same], LEAST_GAPS):
                own = table.filter(pl.Series(series == coarser[0]))
                subject = f"{describe_series(own.frame, 0, forecast)} goes" if forecast.ids else "the rows go"
                self._require_same_frequency(own, forecast, subject, 0)
        if not (is_closed := self.frequency.are_closed(times)).any():
            return table
        example = format_time(table.frame[forecast.time], int(is_closed.argmax()))
        note = f"{counted(int(is_closed.sum()), 'row')} left out, such as {example}: the model goes {self.frequency}"
        return replace(table.filter(pl.Series(~is_closed)), notes=[*table.notes, note])

    def _require_same_frequency(self, table: Table, forecast: ForecastConfig, subject: str, row: int) -> None:
        own = Frequency.infer(self.get_counted_times(table, forecast), continues_series(table))
        if str(own) == str(self.frequency):  # the grid names the first time that is off
            return
        is_told = continues_series(table).any()
        found = (
            f"{subject} {own}" if is_told else f"a row is at {format_time(table.frame[forecast.time], row)}"
        )
        raise InputError(
            f"{found}, but the model goes {self.frequency}",
            fix="give series of the model's frequency, or train a model for each frequency",
            place=table.place(row),
        )


def _find_coarser_series(gaps: Array, series: Array, least: int) -> list[int]:
    """Find the series of a lower frequency: at least `least` gaps, all longer than one step and mostly equal."""
    gap = pl.col("gap")
    groups = pl.DataFrame({"series": series, "gap": gaps}).group_by("series", maintain_order=True)
    found = groups.agg(
        is_coarser=(pl.len() >= least) & (gap.min() > 1) & (gap.quantile(0.8) <= UNEVENNESS * gap.min())
    )
    return found.filter("is_coarser")["series"].to_list()
