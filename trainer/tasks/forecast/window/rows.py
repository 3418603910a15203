"""Windows as rows of raw values, which is how they are predicted and how an exported model takes them."""

from dataclasses import replace

import numpy as np
import polars as pl

from trainer.data.rows import Indices, Rows
from trainer.dataset.encoding import Encoding
from trainer.tasks.forecast.fitting import fill_forward
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.window.encoder import WindowEncoder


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
        return cut_column(grid, column, origins[:, None] + np.arange(first, first + count), series, ends)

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


def cut_column(grid: Grid, column: str, steps: Indices, series: Indices, ends: Indices) -> pl.Series:
    """Take a column's values at `(windows, steps)`, with null outside each window's series or from its end on."""
    is_inside = (grid.starts[series, None] <= steps) & (steps < ends[series, None])
    places = pl.Series(steps.ravel()).set(pl.Series(~is_inside.ravel()), None)
    return grid.rows.column(column).gather(places).reshape(steps.shape)
