"""Choosing the history and the season of a forecast, where `data.forecast` leaves them open."""

from typing import Self

import numpy as np

from layers.kinds.pretrained.card import ModelCard
from layers.options import Options
from layers.tasks.forecast.published.card import get_chronos_settings
from trainer.config.data import DataConfig
from trainer.data.rows import Array, as_float64
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.window.origins import find_split_ends

CYCLES_BACK = 7
LEAST_HISTORY, MOST_HISTORY = 16, 672
PUBLISHED_HISTORY = 2048
BEYOND_SEASON = 1 / 6
LONGEST_REACH = 10_000
"""The default history is extended to cover a whole season only if the season has fewer steps than this.

A day counted in seconds, for example, is too long.
"""
LONGEST_SEASON = 400
SERIES_EXAMINED = 200
STEPS_EXAMINED = 5000
LEAST_RISE = 0.25
"""How far the autocorrelation must climb from a trough to a peak for the peak's lag to be a season."""
NEARLY_AS_HIGH = 0.1


class WindowPlan(Options):
    """The time axis, the history and the season by which windows are cut. Checkpoints store it as `sampling`."""

    axis: TimeAxis
    history: int
    season: int
    digests: dict[str, str] = {}
    """The digests of the series in the training and the validation file, which serve as the history of later files."""
    trained_until: float | None = None
    """The latest moment with a target in the training file: a step number, or days since 1970."""
    learnt_until: float | None = None
    """The latest local time that the network was trained on. Only forecasts from later origins adjust an interval."""
    may_be_blank: list[str] = []
    """The known columns that were blank in some training rows, and so may be blank over the horizon too."""

    @classmethod
    def fit(cls, grid: Grid, data: DataConfig, card: ModelCard | None) -> Self:
        """Choose the history and the season. `card` describes the published model that will read the windows, if any.

        All the folds of a backtest get the window of the model that is then fitted on all rows. The season is found
        from steps that every fold trains on.
        """
        forecast, first_fold = grid.forecast, data.clone(split=data.split.clone(fold=0))
        ends = find_split_ends(grid, first_fold)[0]
        lengths = (grid.find_end_of(grid.has_any(data.target)) if data.split.folds else ends) - grid.starts
        longest = int(lengths.max())
        season = forecast.season or grid.axis.frequency.season
        if season is None:
            values = as_float64(grid.rows.column(data.target[0]))
            examined = np.argsort(grid.starts - ends, kind="stable")[:SERIES_EXAMINED]
            season = find_season(
                [values[grid.starts[each] : ends[each]][-STEPS_EXAMINED:] for each in examined]
            )
        elif forecast.season is None and season >= longest:
            season = 1
        if card is None:
            history = _choose_history(forecast.horizon, season, longest)
        else:
            history = min(PUBLISHED_HISTORY, get_chronos_settings(card)["context_length"])
        return cls(axis=grid.axis, history=forecast.history or history, season=season)


def _choose_history(horizon: int, season: int, longest: int) -> int:
    """Choose how many steps a new network looks back, given the length of the longest series.

    It reaches a little beyond one season, so that the latest steps can be compared with those a season before them.
    """
    wanted = max(CYCLES_BACK * max(horizon, season), LEAST_HISTORY)
    history = min(wanted, max(MOST_HISTORY, 2 * horizon), longest // 2)
    if season < min(longest, LONGEST_REACH):
        history = max(history, min(season + int(BEYOND_SEASON * season), longest))
    return max(history, 2)


def find_season(series: list[Array]) -> int:
    """Estimate the season length from the series' mean autocorrelation. Returns 1 if there is no season.

    The result is the shortest lag whose peak is nearly as high as the highest peak.

    >>> find_season([np.tile([1.0, 5, 2, 2, 0], 20)]), find_season([np.arange(100.0)])
    (5, 1)
    """
    lags = min(max(map(len, series)) // 3, LONGEST_SEASON) + 1
    each = [found for values in series if (found := _compute_autocorrelation(values, lags + 1)) is not None]
    if not each:
        return 1
    mean = np.mean(each, 0)
    peaks = [
        lag
        for lag in range(2, lags)
        if mean[lag] == mean[max(2 * lag // 3, 1) : 4 * lag // 3 + 2].max()
        and mean[lag] > max(LEAST_RISE, mean[:lag].min() + LEAST_RISE)
    ]
    return next((lag for lag in peaks if mean[lag] >= mean[peaks].max() - NEARLY_AS_HIGH), 1)


def _compute_autocorrelation(values: Array, lags: int) -> Array | None:
    """Compute a series' autocorrelation without its linear trend.

    `None` if it is too short, or just a straight line.
    """
    steps = np.flatnonzero(~np.isnan(values))
    if len(steps) < 2 * lags:
        return None
    residuals = np.zeros(len(values))
    residuals[steps] = values[steps] - np.polyval(np.polyfit(steps, values[steps], 1), steps)
    if np.abs(residuals).max() <= 1e-9 * np.abs(values[steps]).max():
        return None
    products = np.fft.irfft(np.abs(np.fft.rfft(residuals, 2 * len(values))) ** 2)
    return np.asarray(products[:lags] / products[0])
