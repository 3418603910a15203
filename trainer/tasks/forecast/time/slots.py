"""Which steps of the week exist, for series that keep business days or opening hours."""

from typing import Self

import numpy as np

from layers.options import Options
from trainer.data.rows import Array, Indices

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
WEEKEND = slice(5, 7)
BY_CHANCE = 0.05
"""The significance level for deciding that a step of the week, such as Sunday, is closed.

A step that never has a row is closed if randomly missing rows would explain that with a lower probability than this.
"""


class Slots(Options):
    """The steps of the week at which a series can have rows (its open steps), such as business days.

    A `tick` is a position that counts all steps from some Monday at 00:00. A `rank` counts only the open steps.
    """

    per_day: int
    """The steps in a whole day, open or not."""
    spans: list[list[int]]
    """Each run of open steps within the week, as its first step and the step after its last."""

    @classmethod
    def find(cls, ticks: Indices, per_day: int) -> Self | None:
        """Find the open steps of the week from the `ticks` that have a row. Return None if no step is closed."""
        ticks, per_week = np.unique(ticks), 7 * per_day
        places = np.arange(per_week)
        hits = np.bincount(ticks % per_week, minlength=per_week).reshape(7, per_day)
        chances = ((ticks[-1] - places) // per_week - (ticks[0] - 1 - places) // per_week).reshape(7, per_day)
        is_open_day = ~_are_closed(chances.max(1), hits.max(1))
        if per_day == 1 and np.ptp(ticks) > per_week and not hits[WEEKEND].any():
            is_open_day[WEEKEND] = False  # business days are common enough to need less evidence
        is_open_time = ~_are_closed(chances[is_open_day].sum(0), hits.sum(0))
        is_open = np.outer(is_open_day, is_open_time)
        is_open[is_open] = ~_are_closed(chances[is_open], hits[is_open])
        if is_open.all():
            return None
        edges = np.flatnonzero(np.diff(is_open.ravel(), prepend=False, append=False))
        return cls(per_day=per_day, spans=edges.reshape(-1, 2).tolist())

    @property
    def places(self) -> Indices:
        """The open steps, counted from the start of the week."""
        return np.concatenate([np.arange(first, end) for first, end in self.spans])

    def are_open(self, ticks: Indices) -> Array:
        return np.isin(ticks % (7 * self.per_day), self.places)

    def to_ranks(self, ticks: Indices) -> Indices:
        """Count ticks in open steps only. A closed step gets the rank of the next open one."""
        weeks, within = np.divmod(ticks, 7 * self.per_day)
        return np.asarray(weeks * len(self.places) + np.searchsorted(self.places, within))

    def to_ticks(self, ranks: Indices) -> Indices:
        weeks, within = np.divmod(ranks, len(self.places))
        return np.asarray(weeks * 7 * self.per_day + self.places[within])

    @property
    def season(self) -> int:
        """The season length in steps: a day if all open days have the same two or more open steps, or else a week."""
        days, times = (np.unique(each) for each in np.divmod(self.places, self.per_day))
        return (
            len(times) if len(times) > 1 and len(days) * len(times) == len(self.places) else len(self.places)
        )

    def describe(self, every: str) -> str:
        """Add the open hours and days to `every`, the description of a frequency.

        >>> Slots(per_day=24, spans=[[9, 18], [33, 42]]).describe("every hour")
        'every hour from 09:00 to 17:00 on Mon, Tue'
        """
        days, times = (np.unique(each).tolist() for each in np.divmod(self.places, self.per_day))
        if self.per_day == 1 and days == list(range(5)):
            return "every business day"
        if len(times) < self.per_day:
            first, last = (divmod(each * 24 * 60 // self.per_day, 60) for each in (times[0], times[-1]))
            every += f" from {first[0]:02}:{first[1]:02} to {last[0]:02}:{last[1]:02}"
        if len(days) < len(DAYS):
            every += f" on {', '.join(DAYS[day] for day in days)}"
        is_block = len(days) * (times[-1] - times[0] + 1) == len(self.places)
        return every if is_block else f"{every}, {len(self.places):,} times a week"


def _are_closed(chances: Array, hits: Array) -> Array:
    """Mark the steps of the week that never have a row, if randomly missing rows are too unlikely to explain that.

    For each step, `chances` is how often it falls within the data's time span, and `hits` how often it has a row.
    """
    occurs = hits > 0
    miss_rate = ((chances - hits)[occurs].sum() + 1) / (chances[occurs].sum() + 2)
    return np.asarray(~occurs & (chances >= 2) & (miss_rate**chances * len(hits) < BY_CHANCE))
