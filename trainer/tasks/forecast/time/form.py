"""Learning how a time column is written, reading it, and writing forecast times in the same form."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import polars as pl

from layers.errors import InputError
from layers.options import Options
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Date, Number
from trainer.readers.tables.cells.columns import Column, as_text, quote_cell
from trainer.readers.tables.cells.dates import are_dates, learn_years, read_dates, split_zones
from trainer.readers.tables.cells.notation import Notation
from trainer.readers.tables.cells.numbers import read_numbers
from trainer.readers.tables.cells.periods import find_short_years
from trainer.readers.tables.cells.zones import format_offset
from trainer.tasks.forecast.time.digit_dates import (
    DIGIT_CELL,
    find_digit_layout,
    read_digit_dates,
    write_digit_dates,
)
from trainer.tasks.forecast.time.layouts import ISO_DAY, ISO_MOMENT, find_layout, format_times
from trainer.tasks.forecast.time.zones import UTC, to_local

SAMPLED_CELLS = 1_000
EXACT_UP_TO = 2**53
ZONED_LAYOUT = "%F %T%.f"


@dataclass(frozen=True)
class TimeWriter:
    """Writes times in the form of one source: with its dtype, its layout and its way of naming a zone."""

    dtype: pl.DataType
    dates: Date | None = None
    digits: str | None = None
    layout: str | None = None
    suffixes: dict[int, str] | None = None
    """The text that the source writes after a time, such as `Z` or ` CET`, by the offset from UTC in minutes."""

    def write(self, local: pl.Series, moments: pl.Series, zones: pl.Series) -> pl.Series:
        """Write times in the source's form: from `moments` where there is a zone, and from `local` elsewhere.

        If that form cannot express every time, such as an hour in a column of days, full datetimes are returned.
        """
        if not local.dtype.is_temporal():
            is_whole = ((local % 1 == 0) & (local.abs() < EXACT_UP_TO)).all()
            return local.cast(pl.Int64) if is_whole else local
        if isinstance(self.dtype, pl.Datetime) and self.dtype.time_zone:
            in_zone = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(self.dtype.time_zone)
            return in_zone.cast(self.dtype).rename(local.name)
        if self.digits:
            return self._write_digits(local, self.digits)
        if zones.count():
            return self._write_zoned(local, moments, zones)
        if self.dtype == pl.Date or self.layout == ISO_DAY:
            return local.dt.date() if are_days(local) else local
        if isinstance(self.dtype, pl.Datetime):
            return local.cast(self.dtype)
        if self.layout != ISO_MOMENT and (cells := self._spell(local)) is not None:
            return cells
        return local.dt.date() if self.layout is None and are_days(local) else local

    def _write_digits(self, times: pl.Series, layout: str) -> pl.Series:
        cells = write_digit_dates(times, layout)
        if not read_digit_dates(cells, layout).eq_missing(times).all():
            return times
        return cells.cast(self.dtype, strict=False) if self.dtype.is_numeric() else cells

    def _write_zoned(self, local: pl.Series, moments: pl.Series, zones: pl.Series) -> pl.Series:
        shown = to_local(moments, zones).zip_with(zones.is_not_null(), local).rename(local.name)
        minutes = (shown - moments).dt.total_minutes().set(zones.is_null(), None)
        known = self.suffixes or {}
        colon = "" if any(each[-4:].isdigit() for each in known.values()) else ":"
        suffixes = {each: format_offset(each).replace(":", colon) for each in minutes.drop_nulls().unique()}
        cells = self._spell(shown)
        cells = shown.dt.to_string(ZONED_LAYOUT) if cells is None else cells
        return cells + minutes.replace_strict(suffixes | known, default="")

    def _spell(self, times: pl.Series) -> pl.Series | None:
        """Write times in the source's layout, or return None if that text would not read back as the same times."""
        if self.layout is None or self.dates is None:
            return None
        distinct = times.unique()
        cells = format_times(distinct, self.layout)
        is_faithful = read_dates(cells, self.dates)[bool(self.dates.day_first)].eq_missing(distinct).all()
        return format_times(times, self.layout) if is_faithful else None


@dataclass(frozen=True)
class ReadTimes:
    """A time column as it was read, with the writer that gives other times the same form."""

    moments: pl.Series
    """Step numbers, or naive datetimes. A datetime that has a zone is in UTC."""
    zones: pl.Series
    writer: TimeWriter


class TimeForm(Options):
    """How the time column was written in the training data. Later sources may write their times differently."""

    dates: Date | None
    """How text is read as a date. `None` for step numbers."""
    digits: str | None = None
    """The layout of dates that look like numbers, such as `%Y%m`."""
    layout: str | None = None
    """The `strftime` layout of other written dates. It is stored because a short history may not show its padding."""
    keeps_midnight: bool = True
    """Whether an in-memory data frame's datetimes stay datetimes in the output, even if all are at midnight.

    If false, such times are returned as dates.
    """

    @classmethod
    def learn(
        cls, column: Column, format: TableFormat, declared: str | None, day_first: bool | None
    ) -> Self | None:
        """Learn the form of a time column, or return None if it holds no times.

        `day_first` is the order of day and month that the table's other dates show.
        """
        if isinstance(column.cells.dtype, pl.Date | pl.Datetime):
            return cls(dates=Date(day_first=day_first))
        cells = _write_distinct_cells(column)
        if declared == "number":
            return cls(dates=None)
        if digits := find_digit_layout(cells, must_be_dates=declared == "date"):
            return cls(dates=Date(), digits=digits)
        sample = cells.gather_every(1 + len(cells) // SAMPLED_CELLS)
        if declared is None and 2 * _as_numbers(sample, format).count() >= len(sample):
            return cls(dates=None)
        if declared is None:
            is_date = are_dates(sample) | find_short_years(sample).is_not_null()
            if 2 * is_date.sum() < len(sample):
                return None
        dates, _ = learn_years(cells, format, column.place(0))
        notation = _make_date_notation(format)
        notation.choose(column, cells, _read_all_dates(column, cells, dates), day_first)
        form = cls(dates=dates.clone(day_first=notation.chosen.get(column.name, day_first)))
        return form.clone(layout=form.read(column, format).writer.layout)

    def read(self, column: Column, format: TableFormat) -> ReadTimes:
        """Read a time column, which must have no blank cell."""
        values = column.cells
        no_zones = pl.Series([], dtype=pl.String).clear(len(values))
        if self.dates is None:
            return ReadTimes(_read_steps(column, format), no_zones, TimeWriter(values.dtype))
        if isinstance(values.dtype, pl.Date | pl.Datetime):
            moments, zone = values.cast(pl.Datetime("us")), getattr(values.dtype, "time_zone", None)
            # A workbook has no type for a day, and a frame's dtype is the one to give back.
            is_kept = zone or (self.keeps_midnight and not column.rows.files)
            writer = TimeWriter(values.dtype if is_kept else pl.Date())
            zones = no_zones.fill_null(UTC if zone == "UTC" else zone) if zone else no_zones
            return ReadTimes(moments, zones, writer)
        cells = _write_distinct_cells(column)
        if digits := self._choose_digit_layout(cells):
            moments = read_digit_dates(cells, digits)
            _require_read(column, moments, "a date like the others")
            return ReadTimes(
                column.distinct.spread(moments), no_zones, TimeWriter(values.dtype, digits=digits)
            )
        return self._read_text(column, cells, self.dates, format)

    def _choose_digit_layout(self, cells: pl.Series) -> str | None:
        """Choose the date layout of all-digit cells such as `202312`. Returns `None` for other cells.

        The training layout is kept if any cell fits it. Otherwise a new one is inferred.
        """
        if not cells.str.contains(DIGIT_CELL).all():
            return None
        if self.digits and read_digit_dates(cells, self.digits).count():
            return self.digits
        return find_digit_layout(cells, must_be_dates=True)

    def _read_text(self, column: Column, cells: pl.Series, dates: Date, format: TableFormat) -> ReadTimes:
        readings, notation = _read_all_dates(column, cells, dates), _make_date_notation(format)
        day_first = dates.day_first if format.day_first is None else format.day_first
        if format.notation == "file" or (day_first is None and column.rows.files):
            moments = notation.choose(column, cells, readings, day_first)
        else:
            moments = notation.follow(column, cells, readings, day_first, allow_other=False)
        day_first = (
            bool(day_first) if readings[True].equals(readings[False]) else moments.equals(readings[True])
        )
        parts = split_zones(cells)
        local = to_local(moments, parts["zone"])
        layout = self.layout
        if layout is None or (format_times(local, layout) != parts["rest"]).any():
            layout = find_layout(parts["rest"], local, day_first=day_first)
        offsets = parts.with_columns(minutes=(local - moments).dt.total_minutes()).drop_nulls("zone")
        suffixes = dict(offsets.group_by("minutes").agg(pl.min("suffix")).iter_rows())
        writer = TimeWriter(pl.String(), dates.clone(day_first=day_first), layout=layout, suffixes=suffixes)
        return ReadTimes(column.distinct.spread(moments), column.distinct.spread(parts["zone"]), writer)


def are_days(times: pl.Series) -> bool:
    return (times == times.dt.truncate("1d")).all()


def _write_distinct_cells(column: Column) -> pl.Series:
    """The distinct cells of a column as text, with whole numbers written without a point whatever their dtype."""
    cells = as_text(column.distinct.cells)
    return cells.str.strip_suffix(".0") if cells.str.contains(r"^\d+\.0$").all() else cells


def _as_numbers(cells: pl.Series, format: TableFormat) -> pl.Series:
    """Read cells as numbers, with the decimal mark that is set, or else with the one that reads more of them."""
    readings = read_numbers(cells, Number())
    marks = [format.decimal] if format.decimal else [".", ","]
    return max((readings[mark] for mark in marks), key=pl.Series.count)


def _read_steps(column: Column, format: TableFormat) -> pl.Series:
    if column.cells.dtype.is_numeric():
        steps = column.cells[column.distinct.first_rows].cast(pl.Float64)
    else:
        steps = _as_numbers(_write_distinct_cells(column), format)
    _require_read(column, steps.set(~steps.is_finite().fill_null(False), None), "a step number")
    return column.distinct.spread(steps)


def _read_all_dates(column: Column, cells: pl.Series, dates: Date) -> dict[bool, pl.Series]:
    readings = read_dates(cells, dates)
    _require_read(column, readings[True].fill_null(readings[False]), "a date")
    return readings


def _require_read(column: Column, values: pl.Series, noun: str) -> None:
    """Raise `InputError` for the first distinct cell of `column` that could not be read, and so is null in `values`."""
    if values.has_nulls():
        position = values.is_null().arg_true()[0]
        cell = column.distinct.cells[position]
        fix = "correct it; for a row of units or totals, remove it or add its first cell to `data.format.skip_rows`"
        if cell.isdigit():
            fix += f"; to train on step numbers, make `{column.name}` a `number` in `data.types`"
        problem = f"{quote_cell(cell)} in column `{column.name}` is not {noun}"
        raise InputError(problem, fix=fix, place=column.locate_distinct(position))


def _make_date_notation(format: TableFormat) -> Notation[bool]:
    return Notation[bool](
        "date",
        {True: "the day first", False: "the month first"},
        partial(read_dates, type=Date()),
        format.day_first,
        "set `data.format.day_first` to true or false",
        list,
    )
