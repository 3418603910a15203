"""The sampler of forecasts. A sample is a window, known by its origin: the first step to be forecast.

Series are stored once, and a window is copied out only for its batch.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import as_strided

from layers.tasks.forecast.window.spec import FUTURE
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, Samples, Split, as_float64, values_of
from trainer.dataset.abilities import SpansPeriod
from trainer.dataset.sampler import Sampler
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.series.table import format_time
from trainer.tasks.forecast.settings import ForecastSettings
from trainer.tasks.forecast.window.plan import WindowPlan

SMALLEST_EPOCH, LARGEST_EPOCH = 2_000, 50_000
"""The fewest and the most windows in an epoch. Windows overlap, so an epoch need not be one pass over them all."""
STATISTICS_WINDOWS = 4096
RECENT_HORIZONS = 3


@dataclass(frozen=True, kw_only=True)
class StoredSeries(Samples):
    """Encoded series, whose inputs and targets have a row for each step of the grid."""

    grid: Grid
    plan: WindowPlan
    ends: Indices
    """For each series, the first step that no window may reach."""
    blanks: Mapping[str, Array] = field(default_factory=dict)
    """For each input that is cut into windows, the features of a step outside the series."""

    def cut_before(
        self, values: Array, origins: Indices, steps: int, blank: Array | float = math.nan
    ) -> Array:
        """Cut the `steps` values before each origin, with `blank` for any before the start of the series."""
        starts = self.grid.starts[self.grid.find_series(origins)]
        return _cut(values, origins - steps, steps, starts, origins, blank)

    def cut_horizon(self, values: Array, origins: Indices, blank: Array | float = math.nan) -> Array:
        """Cut the horizon of values from each origin on, with `blank` for any beyond the end of the series."""
        ends = self.ends[self.grid.find_series(origins)]
        return _cut(values, origins, self.grid.forecast.horizon, origins, ends, blank)

    @cached_property
    def pasts(self) -> dict[str, dict[str, Array]]:
        """For each target, three arrays with a value per step, which the baseline and MASE need.

        `latest` is the last known value, `latest_in_phase` is the last known value at the same point of the season, and
        `scale` is MASE's denominator. None of them uses later steps.
        """
        series, season, value = self.grid.series, self.plan.season, pl.col("value")

        def average_change(lag: int) -> pl.Expr:
            change = (value - value.shift(lag)).abs()
            return (
                (change.fill_null(0).cum_sum() / change.is_not_null().cum_sum()).over("series").fill_nan(None)
            )

        frame = pl.DataFrame({"series": series, "phase": np.arange(len(series)) % season})
        pasts = {
            name: frame.with_columns(pl.Series("value", values_of(values), nan_to_null=True)).select(
                latest=value.forward_fill().over("series"),
                latest_in_phase=value.forward_fill().over("series", "phase"),
                scale=pl.coalesce(average_change(season), average_change(1)),
            )
            for name, values in self.targets.items()
        }
        return {name: {column.name: column.to_numpy() for column in past} for name, past in pasts.items()}


def _cut(
    values: Array, firsts: Indices, steps: int, lows: Indices, highs: Indices, blank: Array | float
) -> Array:
    """Cut a window of `steps` rows at each of `firsts`. Rows before `lows`, or from `highs` on, are `blank`."""
    is_whole = (firsts >= lows) & (firsts + steps <= highs)
    shape = (max(len(values) - steps + 1, 0), steps, *values.shape[1:])
    strides = (values.strides[0], *values.strides)
    every_window = as_strided(values, shape, strides, writeable=False)
    if is_whole.all():
        return every_window[firsts]
    windows = np.empty((len(firsts), *shape[1:]), values.dtype)
    windows[is_whole] = every_window[firsts[is_whole]]
    for index in np.flatnonzero(~is_whole):
        first = firsts[index]
        low = max(first, lows[index])
        high = min(first + steps, highs[index])
        windows[index] = blank
        windows[index, low - first : high - first] = values[low:high]
    return windows


@dataclass(frozen=True)
class EarlierWindows:
    """The precedents of the windows at `origins`: the windows that start whole horizons before each."""

    grid: Grid
    plan: WindowPlan
    origins: Indices
    get_stored: Callable[[], StoredSeries]
    """Gives the encoded series. For a new history they are encoded only if a precedent is needed."""

    def take(self, samples: Indices) -> "EarlierWindows":
        return replace(self, origins=self.origins[samples])

    def find(self, count: int) -> tuple[Split, Indices] | None:
        grid = self.grid
        if self.plan.learnt_until is None:
            return None
        starts = grid.starts[grid.series[self.origins], None]
        earlier = np.maximum(self.origins[:, None] - grid.forecast.horizon * np.arange(count, 0, -1), starts)
        times = as_float64(grid.times[earlier.ravel()]).reshape(earlier.shape)
        is_counted = (earlier > starts) & (times > self.plan.learnt_until)
        if not is_counted.any():
            return None
        distinct = np.unique(earlier[is_counted])
        return Split(self.get_stored(), distinct), np.where(
            is_counted, np.searchsorted(distinct, earlier), -1
        )


class WindowSampler(Sampler, SpansPeriod, name="windows"):
    noun = "windows"

    def __init__(self, split: Split) -> None:
        super().__init__(split)
        assert isinstance(split.samples, StoredSeries)
        self.stored = split.samples

    @classmethod
    def suits(cls, data: DataConfig) -> bool:
        return ForecastSettings.of(data).forecast is not None

    def take(self, indices: Indices, inputs: Collection[str] | None = None) -> Samples:
        stored = self.stored
        names = [name for name in stored.inputs if inputs is None or name in inputs]
        targets = {
            name: stored.cut_horizon(values_of(values), indices) for name, values in stored.targets.items()
        }
        return Samples(
            len(indices), {name: self._cut_input(name, indices) for name in names}, targets, stored.labels
        )

    def _cut_input(self, name: str, origins: Indices) -> Array:
        stored, values = self.stored, values_of(self.stored.inputs[name])
        if name not in stored.blanks:  # it describes the series
            return values[origins - 1]
        if name == FUTURE:
            return stored.cut_horizon(values, origins, stored.blanks[name])
        return stored.cut_before(values, origins, stored.plan.history, stored.blanks[name])

    def context(self, indices: Indices) -> Mapping[str, Mapping[str, Array]]:
        stored, grid, season = self.stored, self.stored.grid, self.stored.plan.season
        horizon = grid.forecast.horizon
        shown = min(stored.plan.history, max(RECENT_HORIZONS * horizon, 2 * season))
        context = {}
        for name, past in stored.pasts.items():
            repeated = stored.cut_before(past["latest_in_phase"], indices, season)[
                :, np.arange(horizon) % season
            ]
            context[name] = {
                "naive": np.where(np.isnan(repeated), past["latest"][indices - 1, None], repeated),
                "scale": past["scale"][indices - 1],
                "recent": stored.cut_before(values_of(stored.targets[name]), indices, shown),
                "series": grid.names[grid.series[indices]],
                "origin": grid.times[indices].to_numpy(),
            }
        return context

    def precedents(self, indices: Indices) -> EarlierWindows:
        return EarlierWindows(self.stored.grid, self.stored.plan, indices, lambda: self.stored)

    def describe_period(self) -> tuple[str, str]:
        grid = self.stored.grid
        lasts = (
            np.minimum(self.indices + grid.forecast.horizon, self.stored.ends[grid.series[self.indices]]) - 1
        )
        first, last = self.indices[grid.moments[self.indices].argmin()], lasts[grid.moments[lasts].argmax()]
        return format_time(grid.times, first), format_time(grid.times, last)

    def steps(self, indices: Indices) -> None:
        return None

    def sizes(self, indices: Indices) -> Array:
        return np.full(
            len(indices), sum(values_of(each).size for each in self.take(indices[:1]).inputs.values())
        )

    def choose_statistics_samples(self) -> Split:
        return self.split.draw(STATISTICS_WINDOWS)

    def list_stored_values(self) -> Iterator[Array]:
        yield self.indices
        yield from map(values_of, (*self.stored.inputs.values(), *self.stored.targets.values()))

    @property
    def epoch_size(self) -> int:
        return min(max(len(self), SMALLEST_EPOCH), LARGEST_EPOCH)

    def draw(self, random: np.random.Generator) -> Indices:
        if len(self) >= self.epoch_size:
            return random.choice(self.indices, self.epoch_size, replace=False)
        passes = [random.permutation(self.indices) for _ in range(math.ceil(self.epoch_size / len(self)))]
        return np.concatenate(passes)[: self.epoch_size]
