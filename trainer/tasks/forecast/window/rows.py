"""Windows as rows of raw values, which is how they are predicted and how an exported model takes them."""

from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.data.rows import Indices, Rows, first_true
from trainer.dataset.encoding import Encoding
from trainer.tasks.forecast.fitting import fill_forward
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.series.table import format_time
from trainer.tasks.forecast.window.encoder import WindowEncoder

TIMES_LISTED = 4


def list_static_columns(encoding: Encoding) -> list[str]:
    """List the input columns of a forecast that have one value for a whole window."""
    return [
        name for each in encoding.inputs if not isinstance(each, WindowEncoder) for name in each.treatments()
    ]


def cut_window_rows(grid: Grid, origins: Indices, ends: Indices, encoding: Encoding) -> Rows:
    """Cut a row of raw values for the window at each origin. Each target's column holds the horizon.

    Steps before a series starts, or from its entry in `ends` on, are null.
    """
    series, static = grid.series[origins], list_static_columns(encoding)

    def cut(column: str, first: int, count: int) -> pl.Series:
        steps = origins[:, None] + np.arange(first, first + count)
        is_inside = (grid.starts[series, None] <= steps) & (steps < ends[series, None])
        places = pl.Series(steps.ravel()).set(pl.Series(~is_inside.ravel()), None)
        return grid.rows.column(column).gather(places).reshape(steps.shape)

    at_origin = fill_forward(grid, static).take(origins - 1).table
    columns = [at_origin.frame[name] for name in static]
    columns += [cut(name, 0, grid.forecast.horizon) for name in encoding.target_fields]
    for encoder in encoding.inputs:
        if isinstance(encoder, WindowEncoder):
            first = 0 if encoder.is_future else -encoder.steps
            columns += [
                cut(each.name, first, encoder.steps).rename(encoder.name_part(each))
                for each in encoder.columns
            ]
    return Rows(replace(at_origin, frame=pl.DataFrame(columns)))


def find_forecast_origins(grid: Grid, encoding: Encoding) -> Indices:
    """Find the step after each series' last target, from which `predict` forecasts.

    Raises `InputError` for a series without a recent target, or without its known columns over the horizon.
    """
    forecast, table = grid.forecast, grid.rows.table
    origins = grid.find_end_of(grid.has_any(encoding.target_fields))
    for target in encoding.target_fields:
        reach = np.maximum(origins - encoding.sampling["history"], grid.starts)
        if (series := first_true(grid.find_end_of(grid.has_any([target])) <= reach)) is not None:
            problem = f"{grid.describe_series(series)} has no recent value of `{target}` to go on from"
            raise InputError(problem, fix="give its history too", place=table.place(int(grid.starts[series])))
    steps = origins[:, None] + np.arange(forecast.horizon)
    for name in [name for name in forecast.known if name in encoding.types]:
        is_missing = ~grid.has_any([name])[steps]
        if (series := first_true(is_missing.any(1))) is not None:
            times = [format_time(grid.times, step) for step in steps[series][is_missing[series]]]
            listed = times if len(times) <= TIMES_LISTED else [*times[: TIMES_LISTED - 1], "…", times[-1]]
            others = int(is_missing.any(1).sum()) - 1
            raise InputError(
                f"`{name}` is needed over the horizon, "
                f"and {grid.describe_series(series)} lacks it at {', '.join(listed)}"
                + (f"; so do {others:,} other series" if others else ""),
                fix=f"add rows for those times, with `{name}` filled in and the target blank",
                place=table.place(int(steps[series][is_missing[series]][0])),
            )
    return origins
