"""The distance between the steps of a series, by the calendar or in plain numbers."""

from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import counted
from layers.options import Options
from trainer.data.rows import MICROSECONDS_PER_DAY, Array
from trainer.inputs.numbers.columns import CYCLES, SECONDS_PER_DAY, Cycle

MONTH = CYCLES["year"] / 12
MONTH_SLACK = 4.5
"""In days: months differ in length, and a business day may stand in for a weekend."""
CLOCK_CHANGE = 1.01 / 24
JITTER = 0.01
"""The share of a step by which a time may be off."""
FREQUENT = 0.1
MOST = 0.9

DayOfMonth = Literal["same", "last", "first_business", "last_business"]


class Frequency(Options):
    unit: Literal["number", "second", "day", "business day", "month"]
    step: float
    """In that unit."""
    day_of_month: DayOfMonth = "same"

    @classmethod
    def infer(cls, times: pl.Series, continues: Array) -> Self:
        """`times` rise within each series, and `continues` is true where the next is of the same series."""
        if not times.dtype.is_temporal():
            return cls(unit="number", step=_usual(np.diff(times.to_numpy())[continues]))
        days = _days(times)
        gaps = np.diff(days)[continues]
        usual = _usual(np.round(gaps * SECONDS_PER_DAY, 3))
        if usual < SECONDS_PER_DAY * (1 - CLOCK_CHANGE):
            return cls(unit="second", step=usual)
        firsts = days[np.maximum.accumulate(np.where(np.r_[False, continues], 0, np.arange(len(days))))]
        drift = (days - firsts + MONTH / 2) % MONTH - MONTH / 2
        if usual > SECONDS_PER_DAY * (MONTH - MONTH_SLACK) and np.mean(np.abs(drift) < MONTH_SLACK) >= MOST:
            return cls(unit="month", step=_usual(np.rint(gaps / MONTH)), day_of_month=_day_of_month(times))
        if abs(usual / SECONDS_PER_DAY - round(usual / SECONDS_PER_DAY)) > CLOCK_CHANGE:
            return cls(unit="second", step=usual)
        step = _usual(np.rint(gaps))
        skips_weekends = step == 1 and np.ptp(days) > CYCLES["week"] and (times.dt.weekday() <= 5).all()
        return cls(unit="business day" if skips_weekends else "day", step=step)

    def __str__(self) -> str:
        """
        >>> print(Frequency(unit="second", step=900), "|", Frequency(unit="month", step=3, day_of_month="last"))
        every 15 minutes | every quarter, on the last day
        """
        if self.unit == "number":
            return f"in steps of {self.step:g}"
        larger = {
            "second": {"hour": 3600, "minute": 60},
            "day": {"week": 7},
            "month": {"year": 12, "quarter": 3},
        }
        units = larger.get(self.unit, {}).items()
        unit, size = next(((unit, size) for unit, size in units if self.step % size == 0), (self.unit, 1))
        count = self.step / size
        every = unit if count == 1 else counted(int(count), unit) if count % 1 == 0 else f"{count:g} {unit}s"
        day = "" if self.day_of_month == "same" else f", on the {self.day_of_month.replace('_', ' ')} day"
        return f"every {every}{day}"

    def steps_between(self, times: pl.Series) -> tuple[Array, Array]:
        """How many steps each time lies before the next, and whether that is no whole number."""
        slack, is_off = JITTER * self.step, np.zeros(len(times), bool)
        if self.unit == "number":
            gaps = np.diff(times.to_numpy())
        elif self.unit == "second":
            gaps = np.diff(times.dt.epoch("us").to_numpy()) / 1e6
        elif self.unit == "business day":
            dates = times.dt.date().to_numpy()
            gaps, is_off = np.busday_count(dates[:-1], dates[1:]).astype(float), ~np.is_busday(dates)
        elif self.unit == "day":
            gaps, slack = np.diff(_days(times)), CLOCK_CHANGE
        else:
            gaps, slack = np.diff(_days(times)) / MONTH, MONTH_SLACK / MONTH
        steps = np.rint(gaps / self.step)
        return steps, (np.abs(gaps - steps * self.step) > slack) | (steps == 0) | is_off[1:]

    def later(self, times: pl.Series, steps: Array) -> pl.Series:
        """Each time, moved on by its number of steps."""
        if self.unit == "number":
            return (times + pl.Series(steps * self.step)).round_sig_figs(15)
        if self.unit in ("second", "day"):
            size = self.step * (1e6 if self.unit == "second" else MICROSECONDS_PER_DAY)
            return times + pl.Series(steps * round(size)).cast(pl.Duration("us"))
        counts = pl.Series(steps * int(self.step))
        if self.unit == "business day":
            return times.dt.add_business_days(counts, roll="forward")
        return _on_day(times.dt.offset_by(counts.cast(pl.String) + "mo"), self.day_of_month)

    @property
    def season(self) -> int | None:
        """The steps in a day, a week or a year, whichever is the next longer. Step numbers do not tell."""
        if self.unit == "number":
            return None
        cycle = {
            "second": SECONDS_PER_DAY,
            "business day": 5,
            "day": 7 if self.step == 1 else 364,
            "month": 12,
        }
        return max(round(cycle[self.unit] / self.step), 1)

    def cycles(self, steps: int) -> list[Cycle]:
        """Those of the calendar that span several steps, and that a series of so many goes through twice."""
        days = {"second": 1 / SECONDS_PER_DAY, "day": 1, "business day": 7 / 5, "month": MONTH}.get(self.unit)
        if days is None:
            return []
        return [name for name, length in CYCLES.items() if 2 <= length / (days * self.step) <= steps / 2]


def _days(times: pl.Series) -> Array:
    days: Array = times.dt.epoch("us").to_numpy() / MICROSECONDS_PER_DAY
    return days


def _usual(gaps: Array) -> float:
    """The commonest gap, or a frequent one that it is a multiple of. Gaps within the jitter count as one."""
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return 1.0
    distinct = np.unique(gaps)
    counts = np.searchsorted(gaps, distinct * (1 + JITTER), "right") - np.searchsorted(gaps, distinct)
    multiples = distinct[counts.argmax()] / distinct
    divides = (np.abs(multiples - np.rint(multiples)) <= JITTER) & (multiples >= 1)
    shortest = distinct[divides & (counts >= min(FREQUENT * len(gaps), counts.max()))][0]
    return float(f"{np.median(gaps[(shortest <= gaps) & (gaps <= shortest * (1 + JITTER))]):.12g}")


def _on_day(times: pl.Series, day: DayOfMonth) -> pl.Series:
    if day == "first_business":
        return times.dt.month_start().dt.add_business_days(0, roll="forward")
    if day == "last_business":
        return times.dt.month_end().dt.add_business_days(0, roll="backward")
    return times.dt.month_end() if day == "last" else times


def _day_of_month(times: pl.Series) -> DayOfMonth:
    if (times.dt.day() == 1).all():
        return "same"
    days: tuple[DayOfMonth, ...] = ("last", "last_business", "first_business")
    return next((day for day in days if np.mean((_on_day(times, day) == times).to_numpy()) >= MOST), "same")
