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
"""The characters that fit side by side under a chart."""


def tick_text(value: float) -> str:
    """
    >>> tick_text(250_000), tick_text(0.1 + 0.2), tick_text(2010)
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
        """Wide enough for all finite `values`, with ticks at round numbers.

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
        return cls(title, low, high, {place: tick_text(place) for place in places})

    @classmethod
    def of_powers(cls, title: str, exponents: ArrayLike) -> Self:
        """For values that are plotted by their logarithms."""
        axis = cls.over(title, exponents, whole=True)
        return cls(title, axis.low, axis.high, {power: tick_text(10**power) for power in axis.ticks})

    @classmethod
    def of_names(cls, title: str, names: Sequence[str]) -> Self:
        """For values that are positions in `names`."""
        room = max(LABEL_ROOM // len(names), 3)
        return cls(title, -0.5, len(names) - 0.5, {i: shorten(name, room) for i, name in enumerate(names)})

    def scaled(self, values: ArrayLike, start: float = 0, end: float = 1) -> Array:
        """Where `values` fall if the axis is drawn from `start` to `end`."""
        places: Array = start + (np.asarray(values, float) - self.low) / (self.high - self.low) * (
            end - start
        )
        return places


@dataclass(frozen=True)
class Trace:
    mark: Literal["line", "dots", "cloud", "columns", "guide", "band"]
    """A band is the outline of a filled area."""
    x: ArrayLike
    y: ArrayLike
    name: str = ""
    """For the legend."""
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

    def across(self, values: ArrayLike) -> Array:
        return self.x.scaled(values, self.left, self.right).round(1)

    def down(self, values: ArrayLike) -> Array:
        return self.y.scaled(values, self.bottom, self.top).round(1)

    def path(self, series: Trace) -> str:
        """One SVG path for a whole series. A dot is a stroke of no length with round ends."""
        points = list(self._points(series))
        if series.mark == "columns":
            half = 0.45 * np.diff(self.across(series.x)).mean()
            return "".join(
                f"M{x - half:.1f} {self.down(0)}V{y}h{2 * half:.1f}V{self.down(0)}z" for x, y in points
            )
        if series.mark in ("dots", "cloud") or len(points) < 2:
            return "".join(f"M{x} {y}h0" for x, y in points)
        return "M" + " ".join(f"{x} {y}" for x, y in points)

    def _points(self, series: Trace) -> Iterator[tuple[float, float]]:
        """Without those that are not finite, or on the same pixel as the one before."""
        points = np.stack([self.across(series.x), self.down(series.y)], 1)
        points = points[np.isfinite(points).all(1)]
        moves = np.diff(np.round(points), axis=0, prepend=np.nan).any(1)
        return map(tuple, points[moves].tolist())
