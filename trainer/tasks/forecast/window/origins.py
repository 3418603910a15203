"""Where series are divided, and where their windows are cut. An origin is the first step that is forecast."""

import numpy as np

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices, as_float64
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.settings import ForecastConfig
from trainer.tasks.forecast.time.axis import TimeAxis

LEAST_HISTORY = 2


def is_cut_once(forecast: ForecastConfig, axis: TimeAxis) -> bool:
    """Whether validation and forecasts start at one time in all series, so that no series leaks another's future."""
    return axis.is_shared if forecast.cut is None else forecast.cut == "shared"


def find_split_ends(grid: Grid, data: DataConfig) -> tuple[Indices, Indices]:
    """Find, for each series, the step at which training ends and the step at which validation ends.

    The validation period is a whole number of horizons. In cross-validation the folds are consecutive periods, and each
    fold trains on all the steps before its period.
    """
    horizon, ends = grid.forecast.horizon, grid.find_end_of(grid.has_any(data.target))
    lengths, folds = ends - grid.starts, data.split.folds or 1
    share = data.validation if isinstance(data.validation, float) else 0.0
    if data.split.folds:
        share = min(share, 1 / (folds + 1))

    def round_to_horizons(steps: Array) -> Indices:
        return np.asarray(np.maximum(np.rint(steps / horizon), bool(share)).astype(np.intp) * horizon)

    if is_cut_once(grid.forecast, grid.axis) and lengths.any():
        # Each series is taken to run on to the last time of all, so that the same count back reaches the same time.
        early = _count_steps_to_last(grid, ends)
        stretch = round_to_horizons(_measure_reach(early, lengths, folds * share) / folds)
        cut = ends + early - (folds - data.split.fold) * stretch
    else:
        stretch = round_to_horizons(share * lengths)
        stretch[lengths < folds * stretch + LEAST_HISTORY] = 0
        cut = ends - (folds - data.split.fold) * stretch
    training_ends, validation_ends = (np.clip(each, grid.starts, ends) for each in (cut, cut + stretch))
    if (training_ends - grid.starts).max() < horizon + LEAST_HISTORY or (share and not stretch.any()):
        needed = (1 + folds * bool(share)) * horizon + LEAST_HISTORY
        raise InputError(
            f"the longest series has {lengths.max():,} steps, and a horizon of {horizon:,} needs at least {needed:,}",
            fix="lower the horizon, or give longer series"
            + (", or set `data.validation: 0`" if share else ""),
            key=("data", "forecast", "horizon"),
        )
    return training_ends, validation_ends


def _count_steps_to_last(grid: Grid, ends: Indices) -> Indices:
    """Count by how many steps each series ends before the series that ends last."""
    lasts = np.maximum(ends - 1, grid.starts)
    times = grid.axis.get_counted_times(grid.rows.table, grid.forecast)[lasts]
    latest = int(np.where(ends > grid.starts, as_float64(times), -np.inf).argmax())
    return np.maximum(grid.axis.frequency.count_steps_to(times, latest), 0).astype(np.intp)


def _measure_reach(early: Indices, lengths: Indices, share: float) -> Array:
    """Find how many steps back from the latest time one must go to cover `share` of all the series' steps.

    `early` says by how many steps each series ends before that time.
    """
    edges, changes = np.r_[early, early + lengths], np.repeat([1, -1], len(early))
    order = np.argsort(edges, kind="stable")
    covered = np.r_[0, np.cumsum(np.cumsum(changes[order])[:-1] * np.diff(edges[order]))]
    return np.asarray(np.interp(share * lengths.sum(), covered, edges[order]))


def list_training_origins(grid: Grid, ends: Indices, usual_history: int) -> Indices:
    """List the origins to train on: every step with some history before it and a whole horizon from it on.

    A series that is too short for that gives windows with part of a horizon.
    """
    last = ends - grid.starts - grid.forecast.horizon
    first = np.maximum(np.minimum(usual_history, last // 2), LEAST_HISTORY)
    last = np.where(last >= LEAST_HISTORY, last, ends - grid.starts - 1)
    return _join_ranges(grid.starts + first, np.maximum(last - first + 1, 0), 1)


def list_rolling_origins(grid: Grid, firsts: Indices, ends: Indices) -> Indices:
    """List the forecast origins at which to score. An origin is the first step that is forecast.

    In each series they start at its entry in `firsts`, and lie `stride` apart until a horizon reaches its entry in
    `ends`.
    """
    horizon, lengths = grid.forecast.horizon, np.maximum(ends - firsts, 0)
    stride = grid.forecast.stride or horizon
    counts = np.minimum(1 + np.ceil(np.maximum(lengths - horizon, 0) / stride), np.ceil(lengths / stride))
    return _join_ranges(firsts, counts.astype(np.intp), stride)


def keep_filled_origins(
    origins: Indices, grid: Grid, ends: Indices, is_filled: Array, history: int
) -> Indices:
    """Keep the origins whose window has a filled step both in its history and in its horizon."""
    before, series = np.r_[0, np.cumsum(is_filled)], grid.series[origins]
    low = np.maximum(origins - history, grid.starts[series])
    high = np.minimum(origins + grid.forecast.horizon, ends[series])
    return np.compress((before[origins] > before[low]) & (before[high] > before[origins]), origins)


def _join_ranges(firsts: Indices, counts: Indices, stride: int) -> Indices:
    """Concatenate ranges into one array. Range `i` has `counts[i]` values, `stride` apart, from `firsts[i]` on."""
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(np.repeat(firsts, counts) + stride * within)
