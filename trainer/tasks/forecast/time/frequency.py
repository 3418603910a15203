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
"""How many days a monthly time may be off. Months differ in length, and a business day may stand in for a weekend."""
CLOCK_CHANGE = 1.01 / 24
JITTER = 0.01
"""The share of a step by which a time may be off."""
FREQUENT = 0.1
MOST = 0.9
FIRST_MONDAY = 4 * SECONDS_PER_DAY * 10**6
"""The first Monday of 1970, in microseconds since that year began."""

DayOfMonth = Literal["same", "last", "first_business", "last_business"]


class Frequency(Options):
    unit: Literal["number", "second", "day", "month"]
    step: float
    """The length of a step, counted in `unit`."""
    day_of_month: DayOfMonth = "same"
    slots: Slots | None = None
    """The steps of the week that exist, such as business days; None if all do."""

    @classmethod
    def infer(cls, times: pl.Series, continues: Array, *, may_be_sparse: bool = False) -> Self:
        """Infer the frequency of `times`, which rise within each series.

        `continues` is true where the next time belongs to the same series. With `may_be_sparse`, the step may be
        shorter than the commonest gap between rows.
        """
        usual = cls._from_usual_gap(times, continues)
        if (found := usual._learn_slots(times, continues))._measure_misfit(times, continues) < FREQUENT:
            return found
        if (finest := cls._from_common_divisor(times, continues)) is None:
            return usual
        finest = finest._learn_slots(times, continues)
        is_timetable = finest.slots and np.mean(finest.count_steps_between(times)[0][continues] == 1) >= MOST
        return finest if is_timetable or may_be_sparse else usual

    @classmethod
    def _from_usual_gap(cls, times: pl.Series, continues: Array) -> Self:
        if not times.dtype.is_temporal():
            return cls(unit="number", step=_find_usual_gap(np.diff(times.to_numpy())[continues]))
        days = _to_days(times)
        gaps = np.diff(days)[continues]
        usual = _find_usual_gap(np.round(gaps * SECONDS_PER_DAY, 3))
        if usual < SECONDS_PER_DAY * (1 - CLOCK_CHANGE):
            return cls(unit="second", step=usual)
        firsts = days[np.maximum.accumulate(np.where(np.r_[False, continues], 0, np.arange(len(days))))]
        drift = (days - firsts + MONTH / 2) % MONTH - MONTH / 2
        if usual > SECONDS_PER_DAY * (MONTH - MONTH_SLACK) and np.mean(np.abs(drift) < MONTH_SLACK) >= MOST:
            return cls(
                unit="month",
                step=_find_usual_gap(np.rint(gaps / MONTH)),
                day_of_month=_find_day_of_month(times),
            )
        if abs(usual / SECONDS_PER_DAY - round(usual / SECONDS_PER_DAY)) > CLOCK_CHANGE:
            return cls(unit="second", step=usual)
        return cls(unit="day", step=_find_usual_gap(np.rint(gaps)))

    @classmethod
    def _from_common_divisor(cls, times: pl.Series, continues: Array) -> Self | None:
        """Make the frequency whose step is the greatest common divisor of the gaps between times.

        Returns `None` unless the gaps are whole numbers, whole minutes or whole months.
        """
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
            return cls(unit="month", step=step, day_of_month=_find_day_of_month(times))
        days, rest = divmod(60 * step, SECONDS_PER_DAY)
        return cls(unit="second", step=60 * step) if rest else cls(unit="day", step=days)

    def _learn_slots(self, times: pl.Series, continues: Array) -> Self:
        per_day = SECONDS_PER_DAY / self._seconds if self.unit in ("second", "day") else 0
        if per_day % 1 or not 1 <= per_day <= SECONDS_PER_DAY:
            return self
        slotted = self.model_copy(update={"slots": Slots.find(self._to_ticks(times), int(per_day))})
        return (
            slotted
            if slotted._measure_misfit(times, continues) <= self._measure_misfit(times, continues)
            else self
        )

    def _measure_misfit(self, times: pl.Series, continues: Array) -> float:
        """The share of gaps that are not a whole number of steps."""
        return float(self.count_steps_between(times)[1][continues].sum() / max(continues.sum(), 1))

    def __str__(self) -> str:
        """Describe the frequency for messages.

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
        if count == 1:
            every = unit
        elif count % 1 == 0:
            every = counted(int(count), unit)
        else:
            every = f"{count:g} {unit}s"
        day = "" if self.day_of_month == "same" else f", on the {self.day_of_month.replace('_', ' ')} day"
        return self.slots.describe(f"every {every}") if self.slots else f"every {every}{day}"

    @property
    def _seconds(self) -> float:
        """The length of a step in seconds, for any unit but `number`."""
        return self.step * {"day": SECONDS_PER_DAY, "month": MONTH * SECONDS_PER_DAY}.get(self.unit, 1)

    @property
    def _slack(self) -> float:
        """The share of a step by which a time may be off."""
        by_unit = {"day": CLOCK_CHANGE / self.step, "month": MONTH_SLACK / MONTH / self.step}
        return by_unit.get(self.unit, JITTER)

    def _to_ticks(self, times: pl.Series) -> Indices:
        seconds = (times.dt.epoch("us").to_numpy() - FIRST_MONDAY) / 1e6
        return np.asarray(
            np.floor(seconds / self._seconds + (JITTER if self.unit == "second" else 0)), np.intp
        )

    def _count_elapsed(self, times: pl.Series) -> Array:
        """Count the steps from the first of `times` to each, including closed steps and any fraction."""
        if self.unit == "number":
            return np.asarray((times.to_numpy() - times[0]) / self.step)
        microseconds = times.dt.epoch("us").to_numpy()
        return np.asarray((microseconds - microseconds[0]) / 1e6 / self._seconds)

    def are_closed(self, times: pl.Series) -> Array:
        return ~self.slots.are_open(self._to_ticks(times)) if self.slots else np.zeros(len(times), bool)

    def count_steps_between(self, times: pl.Series) -> tuple[Array, Array]:
        """Count the steps from each time to the next, and mark gaps that are not a positive whole number of steps."""
        gaps = np.diff(self._count_elapsed(times))
        steps = np.rint(gaps)
        is_off = np.abs(gaps - steps) > self._slack
        if self.slots:
            steps = np.diff(self.slots.to_ranks(self._to_ticks(times))).astype(float)
            is_off &= self.unit != "day"  # a market may close early
        return steps, is_off | (steps == 0)

    def count_steps_to(self, times: pl.Series, row: int) -> Array:
        """Count the whole steps from each time to the time at `row`. Later times give negative counts."""
        elapsed = self.slots.to_ranks(self._to_ticks(times)) if self.slots else self._count_elapsed(times)
        return np.asarray(np.floor(elapsed[row] - elapsed + self._slack))

    def move_on(self, times: pl.Series, steps: Array) -> pl.Series:
        """Move each time on by its number of `steps`."""
        if self.unit == "number":
            return (times + pl.Series(steps * self.step)).round_sig_figs(15)
        if self.unit == "month":
            months = pl.Series(steps * int(self.step)).cast(pl.String) + "mo"
            return _move_to_day(times.dt.offset_by(months), self.day_of_month)
        if self.slots:
            ticks = self._to_ticks(times)
            steps = self.slots.to_ticks(self.slots.to_ranks(ticks) + steps) - ticks
        return times + pl.Series(steps * round(self._seconds * 1e6)).cast(pl.Duration("us"))

    @property
    def season(self) -> int | None:
        """The default season length in steps, or `None` if times are plain step numbers.

        The season is a day for steps shorter than a day, a week for daily steps, and a year for longer steps.
        """
        if self.unit == "number":
            return None
        if self.slots:
            return self.slots.season
        cycle = {"second": SECONDS_PER_DAY, "day": 7 if self.step == 1 else 364, "month": 12}
        return max(round(cycle[self.unit] / self.step), 1)

    def find_cycles(self, steps: int) -> list[Cycle]:
        """The calendar cycles, such as the week, that span several steps and fit twice into a series of `steps`."""
        if self.unit == "number":
            return []
        days = self._seconds / SECONDS_PER_DAY
        mean_days = 7 / len(self.slots.places) if self.slots else days
        return [name for name, length in CYCLES.items() if 2 * days <= length <= mean_days * steps / 2]


def _to_days(times: pl.Series) -> Array:
    days: Array = times.dt.epoch("us").to_numpy() / MICROSECONDS_PER_DAY
    return days


def _find_usual_gap(gaps: Array) -> float:
    """The commonest gap, or a frequent shorter gap that divides it. Gaps within `JITTER` of each other count as one."""
    gaps = np.sort(gaps[gaps > 0])
    if not len(gaps):
        return 1.0
    distinct = np.unique(gaps)
    counts = np.searchsorted(gaps, distinct * (1 + JITTER), "right") - np.searchsorted(gaps, distinct)
    multiples = distinct[counts.argmax()] / distinct
    divides = (np.abs(multiples - np.rint(multiples)) <= JITTER) & (multiples >= 1)
    shortest = distinct[divides & (counts >= min(FREQUENT * len(gaps), counts.max()))][0]
    return float(f"{np.median(gaps[(shortest <= gaps) & (gaps <= shortest * (1 + JITTER))]):.12g}")


def _move_to_day(times: pl.Series, day: DayOfMonth) -> pl.Series:
    if day == "first_business":
        return times.dt.month_start().dt.add_business_days(0, roll="forward")
    if day == "last_business":
        return times.dt.month_end().dt.add_business_days(0, roll="backward")
    return times.dt.month_end() if day == "last" else times


def _find_day_of_month(times: pl.Series) -> DayOfMonth:
    if (times.dt.day() == 1).all():
        return "same"
    days: tuple[DayOfMonth, ...] = ("last", "last_business", "first_business")
    return next(
        (day for day in days if np.mean((_move_to_day(times, day) == times).to_numpy()) >= MOST), "same"
    )
