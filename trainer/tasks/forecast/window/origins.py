"""Where series are divided, and where their windows are cut. An origin is the first step that is forecast."""

import numpy as np

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Indices
from trainer.tasks.forecast.series.grid import Grid, count_steps_to_end
from trainer.tasks.forecast.series.table import SeriesTable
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
    training_ends, validation_ends = divide_series(grid, data, choose_shared_period(grid, data))
    horizon, folds, share = grid.forecast.horizon, data.split.folds or 1, _get_validation_share(data)
    lengths = grid.find_end_of(grid.has_any(data.target)) - grid.starts
    is_undivided = (
        share and not is_cut_once(grid.forecast, grid.axis) and (validation_ends == training_ends).all()
    )
    if (training_ends - grid.starts).max() < horizon + LEAST_HISTORY or is_undivided:
        needed = (1 + folds * bool(share)) * horizon + LEAST_HISTORY
        raise InputError(
            f"the longest series has {lengths.max():,} steps, and a horizon of {horizon:,} needs at least {needed:,}",
            fix="lower the horizon, or give longer series"
            + (", or set `data.validation: 0`" if share else ""),
            key=("data", "forecast", "horizon"),
        )
    return training_ends, validation_ends


def choose_shared_period(grid: Grid, data: DataConfig) -> int | None:
    """Choose the steps of the validation period that all series share. None if each series has its own."""
    ends, folds = grid.find_end_of(grid.has_any(data.target)), data.split.folds or 1
    if not is_cut_once(grid.forecast, grid.axis) or (ends == grid.starts).all():
        return None
    early = _count_steps_to_last(grid, ends, data)
    reach = _measure_reach(early, ends - grid.starts, folds * _get_validation_share(data))
    return int(_round_to_horizons(reach / folds, grid, data))


def divide_series(grid: Grid, data: DataConfig, shared_period: int | None) -> tuple[Indices, Indices]:
    """Give the ends of training and of validation in each series, however little that leaves to train on."""
    ends, folds = grid.find_end_of(grid.has_any(data.target)), data.split.folds or 1
    if shared_period is None:
        period = _round_to_horizons(_get_validation_share(data) * (ends - grid.starts), grid, data)
        period[ends - grid.starts < folds * period + LEAST_HISTORY] = 0
        cut = ends - (folds - data.split.fold) * period
    else:
        # Each series is taken to run on to the last time of all, so that the same count back reaches the same time.
        period = np.full(len(ends), shared_period)
        cut = ends + _count_steps_to_last(grid, ends, data) - (folds - data.split.fold) * period
    return np.clip(cut, grid.starts, ends), np.clip(cut + period, grid.starts, ends)


def _get_validation_share(data: DataConfig) -> float:
    share = data.validation if isinstance(data.validation, float) else 0.0
    return min(share, 1 / (data.split.folds + 1)) if data.split.folds else share


def _round_to_horizons(steps: Array, grid: Grid, data: DataConfig) -> Indices:
    horizon, least = grid.forecast.horizon, 1 if _get_validation_share(data) else 0
    return np.asarray(np.maximum(np.rint(steps / horizon), least).astype(np.intp) * horizon)


def _count_steps_to_last(grid: Grid, ends: Indices, data: DataConfig) -> Indices:
    """Count by how many steps each series ends before the series that ends last."""
    table = grid.rows.table
    assert isinstance(table, SeriesTable)
    lasts = table.take(np.maximum(ends - 1, grid.starts))
    return np.maximum(count_steps_to_end(lasts, data, grid.axis, is_shared=True), 0).astype(np.intp)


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


def _join_ranges(firsts: Indices, counts: Indices, stride: int) -> Indices:
    """Concatenate ranges into one array. Range `i` has `counts[i]` values, `stride` apart, from `firsts[i]` on."""
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(np.repeat(firsts, counts) + stride * within)
