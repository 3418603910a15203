"""The longer inputs from which an exported model repeats a window's earlier forecasts, so that its intervals follow."""

from dataclasses import replace

import numpy as np
import polars as pl

from trainer.data.rows import Array, Indices, Rows, as_float64
from trainer.dataset.abilities import Cut, Replay
from trainer.dataset.encoding import Encoding
from trainer.inputs.numbers.columns import DATE_MEANING, SECONDS_PER_DAY
from trainer.inputs.ports import Port
from trainer.tasks.forecast.sampler import EarlierWindows
from trainer.tasks.forecast.settings import ForecastConfig
from trainer.tasks.forecast.window.columns import LOCAL_MEANING, CategorySteps, NumberSteps, cells_of
from trainer.tasks.forecast.window.encoder import WindowEncoder
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.rows import cut_column

CLOCK_SLACK = 1e-3
"""The seconds by which a time may be off through rounding, and still count as one that training has seen."""


def plan_replay(encoding: Encoding, forecast: ForecastConfig, count: int) -> Replay | None:
    """Lengthen each input `COLUMN.past` by `count` horizons, and add one with the times of those steps."""
    plan, horizon = WindowPlan.parse(encoding.sampling), forecast.horizon
    if plan.learnt_until is None:
        return None
    steps = plan.history + count * horizon
    origins = plan.history + horizon * np.arange(count + 1)[:, None]
    is_dated = plan.axis.form.dates is not None
    time = _make_time_port(forecast.time, steps, is_dated=is_dated, is_local=bool(plan.axis.zones))
    ports, inputs = {time.name: time}, {}
    for encoder in [each for each in encoding.inputs if isinstance(each, WindowEncoder)]:
        for column in encoder.columns:
            name = encoder.name_part(column)
            if encoder.is_future:
                inputs[name] = Cut([f"{column.name}.past", name], origins + np.arange(horizon))
            else:
                inputs[name] = Cut([name], origins + np.arange(-plan.history, 0))
                ports[name] = _lengthen_port(column, name, steps)
    known_steps = np.minimum(origins + np.arange(horizon), steps - 1)
    truth = {name: Cut([f"{name}.past"], known_steps) for name in encoding.target_fields}
    after = plan.learnt_until * SECONDS_PER_DAY + CLOCK_SLACK if is_dated else plan.learnt_until
    return Replay(count, ports, inputs, truth, Cut([time.name], known_steps[:, :1]), after)


def _describe_span(steps: int) -> str:
    return f"each of the {steps} steps before the forecast"


def _make_time_port(column: str, steps: int, *, is_dated: bool, is_local: bool) -> Port:
    def read(rows: Rows) -> Array:
        if (cells := _cut_past(rows, column, steps)) is None:
            return np.full((len(rows), steps), np.nan)
        return as_float64(cells.reshape((-1,))).reshape(-1, steps) * (SECONDS_PER_DAY if is_dated else 1)

    value = LOCAL_MEANING if is_local else DATE_MEANING if is_dated else "the step number"
    return Port(
        f"{column}.past", "float64", (steps,), f"{value} for {_describe_span(steps)}; NaN is missing", read
    )


def _lengthen_port(column: NumberSteps | CategorySteps, name: str, steps: int) -> Port:
    port = column.make_port(name, steps, _describe_span(steps))

    def read(rows: Rows) -> Array:
        cells = _cut_past(rows, column.name, steps)
        cells = _pad_in_front(cells_of(rows, name), len(rows), steps) if cells is None else cells
        return np.asarray(port.read(Rows(replace(rows.table, frame=cells.rename(name).to_frame()))))

    return replace(port, read=read)


def _cut_past(rows: Rows, column: str, steps: int) -> pl.Series | None:
    """Cut the `steps` values before each window from its series, or give None for windows that have no series."""
    if not isinstance(rows.precedents, EarlierWindows):
        return None
    grid, origins = rows.precedents.grid, rows.precedents.origins
    return cut_column(grid, column, origins[:, None] + np.arange(-steps, 0), grid.series[origins], grid.ends)


def _pad_in_front(cells: pl.Series, windows: int, steps: int) -> pl.Series:
    """Turn the cells of all windows, one after another, into windows of `steps` that begin with blanks."""
    own: Indices = np.arange(len(cells)).reshape(windows, -1)
    places = np.pad(own, [(0, 0), (steps - own.shape[1], 0)], constant_values=-1).ravel()
    return cells.gather(pl.Series(places).replace(-1, None)).reshape((windows, steps))
