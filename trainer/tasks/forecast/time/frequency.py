"""The distance between the steps of a series, by the calendar or in plain numbers."""

from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import counted
from layers.options import Options
from trainer.data.rows import MICROSECONDS_PER_DAY, Array, Indices
from trainer.inputs.numbers.columns import CYCLES, SECONDS_PER_DAY, Cycle
from trainer.tasks.forecast.time.form import EXACT_UP_TO
from trainer.tasks.forecast.time.slots import Slots

MONTH = CYCLES["year"] / 12
MONTH_SLACK = 4.5
"""In days: months differ in length, and a business day may stand in for a weekend."""
CLOCK_CHANGE = 1.01 / 24
JITTER = 0.01
"""The share of a step by which a time may be off."""
FREQUENT = 0.1
MOST = 0.9
FIRST_MONDAY = 4 * SECONDS_PER_DAY * 10**6
"""In microseconds since 1970."""

DayOfMonth = Literal["same", "last", "first_business", "last_business"]


class Frequency(Options):
    unit: Literal["number", "second", "day", "month"]
    step: float
    """In that unit."""
    day_of_month: DayOfMonth = "same"
    slots: Slots | None = None
    """Which steps of the week exist, if not all do."""

    @classmethod
    def infer(cls, times: pl.Series, continues: Array, *, may_be_sparse: bool = False) -> Self:
        """`times` rise within each series, and `continues` is true where the next is of the same series.

        If the series `may_be_sparse`, their step may be one that few neighbouring rows are apart.
        """
        usual = cls._of_usual_gap(times, continues)
        if (found := usual._with_slots(times, continues))._share_off(times, continues) < FREQUENT:
            return found
        if (finest := cls._of_common_divisor(times, continues)) is None:
            return usual
        finest = finest._with_slots(times, continues)
        is_timetable = finest.slots and np.mean(finest.steps_between(times)[0][continues] == 1) >= MOST
        return finest if is_timetable or may_be_sparse else usual

    @classmethod
    def _of_usual_gap(cls, times: pl.Series, continues: Array) -> Self:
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
        return cls(unit="day", step=_usual(np.rint(gaps)))

    @classmethod
    def _of_common_divisor(cls, times: pl.Series, continues: Array) -> Self | None:
        """The longest step that fits every gap, if the gaps are whole numbers, whole minutes or whole months."""
        is_dated = times.dtype.is_temporal()
        is_monthly = is_dated and ((times.dt.day() == 1).all() or (times == times.dt.month_end()).all())
        if is_monthly:
            counts = 12 * times.dt.year() + times.dt.month()
        else:
            counts = times.dt.epoch("us") / 60e6 if is_dated else times
        gaps = np.diff(counts.to_numpy())[continues]
        if (gaps % 1).any() or not gaps.any() or gaps.max() > EXACT_UP_TO:
            return None
        step = float(np.gcd.reduce(gaps.astype(np.int64)))
        if not is_dated:
            return cls(unit="number", step=step)
        if is_monthly:
            return cls(unit="month", step=step, day_of_month=_day_of_month(times))
        days, rest = divmod(60 * step, SECONDS_PER_DAY)
        return cls(unit="second", step=60 * step) if rest else cls(unit="day", step=days)

    def _with_slots(self, times: pl.Series, continues: Array) -> Self:
        per_day = SECONDS_PER_DAY / self._seconds if self.unit in ("second", "day") else 0
        if per_day % 1 or not 1 <= per_day <= SECONDS_PER_DAY:
            return self
        slotted = self.model_copy(update={"slots": Slots.find(self._ticks(times), int(per_day))})
        return slotted if slotted._share_off(times, continues) <= self._share_off(times, continues) else self

    def _share_off(self, times: pl.Series, continues: Array) -> float:
        return float(self.steps_between(times)[1][continues].sum() / max(continues.sum(), 1))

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
        units = larger[self.unit].items()
        unit, size = next(((unit, size) for unit, size in units if self.step % size == 0), (self.unit, 1))
        count = self.step / size
        every = unit if count == 1 else counted(int(count), unit) if count % 1 == 0 else f"{count:g} {unit}s"
        day = "" if self.day_of_month == "same" else f", on the {self.day_of_month.replace('_', ' ')} day"
        return self.slots.describe(f"every {every}") if self.slots else f"every {every}{day}"

    @property
    def _seconds(self) -> float:
        """In a step of the calendar."""
        return self.step * {"day": SECONDS_PER_DAY, "month": MONTH * SECONDS_PER_DAY}.get(self.unit, 1)

    @property
    def _slack(self) -> float:
        """The share of a step by which a time may be off."""
        return {"day": CLOCK_CHANGE / self.step, "month": MONTH_SLACK / MONTH / self.step}.get(
            self.unit, JITTER
        )

    def _ticks(self, times: pl.Series) -> Indices:
        seconds = (times.dt.epoch("us").to_numpy() - FIRST_MONDAY) / 1e6
        return np.asarray(
            np.floor(seconds / self._seconds + (JITTER if self.unit == "second" else 0)), np.intp
        )

    def _elapsed(self, times: pl.Series) -> Array:
        """The steps since the first of the times, open or closed, with any fraction."""
        if self.unit == "number":
            return np.asarray((times.to_numpy() - times[0]) / self.step)
        microseconds = times.dt.epoch("us").to_numpy()
        return np.asarray((microseconds - microseconds[0]) / 1e6 / self._seconds)

    def are_closed(self, times: pl.Series) -> Array:
        return ~self.slots.are_open(self._ticks(times)) if self.slots else np.zeros(len(times), bool)

    def steps_between(self, times: pl.Series) -> tuple[Array, Array]:
        """How many steps each time lies before the next, and whether that is no whole number."""
        gaps = np.diff(self._elapsed(times))
        steps = np.rint(gaps)
        is_off = np.abs(gaps - steps) > self._slack
        if self.slots:
            steps = np.diff(self.slots.to_ranks(self._ticks(times))).astype(float)
            is_off &= self.unit != "day"  # a market may close early
        return steps, is_off | (steps == 0)

    def steps_to(self, times: pl.Series, row: int) -> Array:
        """How many whole steps each time lies before that of one row. Later times give negative counts."""
        elapsed = self.slots.to_ranks(self._ticks(times)) if self.slots else self._elapsed(times)
        return np.asarray(np.floor(elapsed[row] - elapsed + self._slack))

    def later(self, times: pl.Series, steps: Array) -> pl.Series:
        """Each time, moved on by its number of steps."""
        if self.unit == "number":
            return (times + pl.Series(steps * self.step)).round_sig_figs(15)
        if self.unit == "month":
            months = pl.Series(steps * int(self.step)).cast(pl.String) + "mo"
            return _on_day(times.dt.offset_by(months), self.day_of_month)
        if self.slots:
            ticks = self._ticks(times)
            steps = self.slots.to_ticks(self.slots.to_ranks(ticks) + steps) - ticks
        return times + pl.Series(steps * round(self._seconds * 1e6)).cast(pl.Duration("us"))

    @property
    def season(self) -> int | None:
        """The steps in a day, a week or a year, whichever is the next longer. Step numbers do not tell."""
        if self.unit == "number":
            return None
        if self.slots:
            return self.slots.season
        cycle = {"second": SECONDS_PER_DAY, "day": 7 if self.step == 1 else 364, "month": 12}
        return max(round(cycle[self.unit] / self.step), 1)

    def cycles(self, steps: int) -> list[Cycle]:
        """Those of the calendar that span several steps, and that a series of so many goes through twice."""
        if self.unit == "number":
            return []
        days = self._seconds / SECONDS_PER_DAY
        mean_days = 7 / len(self.slots.places) if self.slots else days
        return [name for name, length in CYCLES.items() if 2 * days <= length <= mean_days * steps / 2]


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
