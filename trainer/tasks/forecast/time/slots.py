"""Which steps of the week exist, for series that keep business days or opening hours."""

from typing import Self

import numpy as np

from layers.options import Options
from trainer.data.rows import Array, Indices

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
WEEKEND = slice(5, 7)
BY_CHANCE = 0.05
"""A step of the week that never occurs counts as closed if random gaps would explain that less often than this."""


class Slots(Options):
    """The open steps of a week. A `tick` counts all steps from some Monday at 00:00, and a `rank` only open ones."""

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
        """The open steps in a day, if every open day has the same ones and more than one; or else those in a week."""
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
    """Mark the slots that never have a row, although they came round too often for that to be chance."""
    occurs = hits > 0
    miss_rate = ((chances - hits)[occurs].sum() + 1) / (chances[occurs].sum() + 2)
    return np.asarray(~occurs & (chances >= 2) & (miss_rate**chances * len(hits) < BY_CHANCE))
