"""The chart kit: lines, dots and columns over two axes, laid out for an SVG of a fixed size."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.formatting import shorten

TICKS = 5
LABEL_ROOM = 48
"""How many characters fit across a chart, for all the labels of its horizontal axis together."""


def format_tick(value: float) -> str:
    """Write the value at a tick briefly, with k, M or G for a large one.

    >>> format_tick(250_000), format_tick(0.1 + 0.2), format_tick(2010)
    ('250k', '0.3', '2010')
    """
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.6g}{suffix}"
    return f"{value + 0.0:.6g}"


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def over(cls, title: str, *values: ArrayLike, whole: bool = False) -> Self:
        """Make an axis that spans all finite `values`, with ticks at round numbers, or at integers if `whole`.

        >>> list(Axis.over("x", [0.12, 0.93]).ticks.values())
        ['0.2', '0.4', '0.6', '0.8']
        """
        known = np.concatenate([np.ravel(each) for each in values]).astype(float)
        known = known[np.isfinite(known)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        is_flat = math.isclose(low, high, rel_tol=1e-9)
        margin = (abs(low) / 10 or 1) if is_flat else (high - low) * 0.03
        low, high = low - margin, high + margin
        rough = max((high - low) / (TICKS + 1), whole)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        places = [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(title, low, high, {place: format_tick(place) for place in places})

    @classmethod
    def of_powers(cls, title: str, exponents: ArrayLike) -> Self:
        """Make a logarithmic axis: values are plotted by their base-10 `exponents`, and ticks show the values."""
        axis = cls.over(title, exponents, whole=True)
        return cls(title, axis.low, axis.high, {power: format_tick(10**power) for power in axis.ticks})

    @classmethod
    def of_days(cls, title: str, days: ArrayLike) -> Self:
        """Make an axis of days since 1970, whose ticks show dates."""
        axis = cls.over(title, days, whole=True)
        ticks = {day: str(np.datetime64(int(day), "D")) for day in list(axis.ticks)[::2]}
        return cls(title, axis.low, axis.high, ticks)

    @classmethod
    def of_names(cls, title: str, names: Sequence[str]) -> Self:
        """Make an axis with a tick for each of `names`, at the positions 0, 1, 2 and so on."""
        room = max(LABEL_ROOM // len(names), 3)
        return cls(title, -0.5, len(names) - 0.5, {i: shorten(name, room) for i, name in enumerate(names)})

    def scale(self, values: ArrayLike, start: float = 0, end: float = 1) -> Array:
        """Give the positions of `values` when the axis is drawn from `start` to `end`."""
        shares = (np.asarray(values, float) - self.low) / (self.high - self.low)
        places: Array = start + shares * (end - start)
        return places


@dataclass(frozen=True)
class Trace:
    """One series of points in a chart."""

    mark: Literal["line", "dots", "cloud", "columns", "guide", "band"]
    """How the points are drawn. `cloud` is faint dots, `guide` a dashed line, and `band` a filled outline."""
    x: ArrayLike
    y: ArrayLike
    name: str = ""
    """The series' entry in the legend. A series without a name has none."""
    colour: int = 0


@dataclass(frozen=True)
class Chart(Block):
    x: Axis
    y: Axis
    series: Sequence[Trace]

    width, height = 400, 270
    top, right, bottom = 8, 388, 228

    @cached_property
    def left(self) -> int:
        return 28 + 7 * max(map(len, self.y.ticks.values()), default=0)

    def place_x(self, values: ArrayLike) -> Array:
        return self.x.scale(values, self.left, self.right).round(1)

    def place_y(self, values: ArrayLike) -> Array:
        return self.y.scale(values, self.bottom, self.top).round(1)

    def draw_path(self, series: Trace) -> str:
        """Give the SVG path that draws a whole series. A dot is a stroke of no length with round ends."""
        points = list(self._place_points(series))
        if series.mark == "columns":
            half = 0.45 * np.diff(self.place_x(series.x)).mean()
            return "".join(
                f"M{x - half:.1f} {self.place_y(0)}V{y}h{2 * half:.1f}V{self.place_y(0)}z" for x, y in points
            )
        if series.mark in ("dots", "cloud") or len(points) < 2:
            return "".join(f"M{x} {y}h0" for x, y in points)
        return "M" + " ".join(f"{x} {y}" for x, y in points)

    def _place_points(self, series: Trace) -> Iterator[tuple[float, float]]:
        """Give a series' points in pixels, without any that is not finite or is on the previous point's pixel."""
        points = np.stack([self.place_x(series.x), self.place_y(series.y)], 1)
        points = points[np.isfinite(points).all(1)]
        moves = np.diff(np.round(points), axis=0, prepend=np.nan).any(1)
        return map(tuple, points[moves].tolist())
