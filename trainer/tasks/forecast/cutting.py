"""Encoding whole series for a sampler, and cutting windows as raw rows for predicting and exporting."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
import polars as pl

from trainer.config.data import DataConfig
from trainer.data.rows import Field, Indices, Rows, Split, as_float64
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.readers.in_memory import Readable
from trainer.tasks.forecast.fitting import fill_forward
from trainer.tasks.forecast.outlook.answers import lay_out_answers, list_answer_notes
from trainer.tasks.forecast.outlook.choice import Outlook, Windows, choose_outlook
from trainer.tasks.forecast.sampler import EarlierWindows, StoredSeries, WindowSampler
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.series.table import SeriesTable
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.window.encoder import WindowEncoder
from trainer.tasks.forecast.window.origins import list_training_origins
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.rows import cut_window_rows, list_static_columns

CELLS_AT_ONCE = 2_000_000
EXPORT_WINDOWS = 2048


def encode_series(grid: Grid, ends: Indices, encoding: Encoding, tally: Tally) -> StoredSeries:
    tally.remarks += grid.rows.notes
    rows = fill_forward(grid, list_static_columns(encoding))
    blank = Rows(replace(rows.table, frame=rows.table.frame.clear(1), lines=rows.table.lines[:1]))
    inputs: dict[str, Field] = {}
    blanks = {}
    for encoder in encoding.inputs:
        own = Tally(unseen_values=tally.unseen_values)
        if isinstance(encoder, WindowEncoder):
            inputs[encoder.name] = encoder.encode_steps(rows, own)
            blanks[encoder.name] = encoder.encode_steps(blank, Tally())[0]
        else:
            inputs[encoder.name] = encoder.encode(rows, own)
        tally.missing |= own.missing  # a known column is in two inputs
    return StoredSeries(
        len(rows),
        inputs,
        {name: as_float64(rows.column(name)) for name in encoding.target_fields},
        dict.fromkeys(encoding.target_fields, ()),
        sampler=WindowSampler.name,
        table=replace(rows.table, frame=pl.DataFrame(grid.take_ids(grid.series))),
        grid=grid,
        plan=WindowPlan.parse(encoding.sampling),
        ends=ends,
        blanks=blanks,
    )


def keep_filled_windows(stored: StoredSeries, origins: Indices) -> Indices:
    """Keep the origins whose window has a target both in its history and in its horizon."""
    grid, series = stored.grid, stored.grid.series[origins]
    before = np.r_[0, np.cumsum(grid.has_any(list(stored.targets)))]
    low = np.maximum(origins - stored.plan.history, grid.starts[series])
    high = np.minimum(origins + grid.forecast.horizon, stored.ends[series])
    return np.compress((before[origins] > before[low]) & (before[high] > before[origins]), origins)


def find_training_windows(stored: StoredSeries) -> Indices:
    usual_history = min(stored.plan.history, max(stored.grid.forecast.horizon, stored.plan.season))
    return keep_filled_windows(stored, list_training_origins(stored.grid, stored.ends, usual_history))


def cut_forecasts(
    parts: Sequence[Callable[[], tuple[SeriesTable, SeriesTable | None]]],
    form: Readable,
    encoding: Encoding,
    data: DataConfig,
) -> Iterator[Rows]:
    """Cut the windows to forecast, in chunks. Each of `parts` reads some series' history, and any rows of a plan.

    All parts are looked at before the first window is cut. If `form` is a frame, its numeric ids keep their dtype.
    """

    @lru_cache(maxsize=1)  # a lone part is read once
    def choose(number: int) -> tuple[Outlook, Windows | None]:
        return choose_outlook(*parts[number](), encoding, data)

    outlooks = [choose(number)[0] for number in range(len(parts))]
    forecast, plan = forecast_config(data), WindowPlan.parse(encoding.sampling)
    layout, notes = lay_out_answers(outlooks, forecast), list(list_answer_notes(outlooks, forecast, plan))
    if isinstance(form, pl.DataFrame):
        numeric = [name for name in forecast.ids if form.schema.get(name, pl.String).is_numeric()]
        keys = layout.keys.with_columns(layout.keys[each].cast(form.schema[each]) for each in numeric)
        layout = replace(layout, keys=keys)
    return (
        replace(rows, notes=notes, layout=layout)
        for number in range(len(parts))
        if (windows := choose(number)[1])
        for rows in _cut_windows(windows, encoding, plan)
    )


def _cut_windows(windows: Windows, encoding: Encoding, plan: WindowPlan) -> Iterator[Rows]:
    grid = windows.grid
    get_stored = cache(lambda: encode_series(grid, grid.ends, encoding, Tally()))
    count = max(CELLS_AT_ONCE // ((plan.history + grid.forecast.horizon) * len(encoding.types)), 1)
    for origins in np.split(windows.origins, range(count, len(windows.origins), count)):
        rows = cut_window_rows(grid, origins, grid.ends, encoding)
        yield replace(rows, precedents=EarlierWindows(grid, plan, origins, get_stored))


def cut_split(split: Split, encoding: Encoding) -> Rows:
    sampler = WindowSampler(split.draw(EXPORT_WINDOWS))
    rows = cut_window_rows(sampler.stored.grid, sampler.indices, sampler.stored.ends, encoding)
    return replace(rows, precedents=sampler.precedents(sampler.indices))
