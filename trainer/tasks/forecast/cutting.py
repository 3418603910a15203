"""Encoding whole series for a sampler, and cutting windows as raw rows for predicting and exporting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from trainer.data.rows import Field, Indices, Rows, Split, as_float64
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.readers.in_memory import Readable
from trainer.tasks.forecast.fitting import fill_forward
from trainer.tasks.forecast.outlook.choice import Outlook
from trainer.tasks.forecast.sampler import EarlierWindows, StoredSeries, WindowSampler
from trainer.tasks.forecast.series.grid import Grid
from trainer.tasks.forecast.window.encoder import WindowEncoder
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


def cut_outlook(outlook: Outlook, form: Readable, encoding: Encoding) -> Iterator[Rows]:
    """Cut the windows to forecast, in chunks. If `form` is a frame, its numeric ids keep their dtype."""
    grid, plan, layout = outlook.grid, WindowPlan.parse(encoding.sampling), outlook.layout
    if isinstance(form, pl.DataFrame):
        numeric = [name for name in grid.forecast.ids if form.schema.get(name, pl.String).is_numeric()]
        layout = replace(
            layout,
            keys=layout.keys.with_columns(layout.keys[each].cast(form.schema[each]) for each in numeric),
        )
    get_stored = cache(lambda: encode_series(grid, grid.ends, encoding, Tally()))
    count = max(CELLS_AT_ONCE // ((plan.history + grid.forecast.horizon) * len(encoding.types)), 1)
    for origins in np.split(outlook.origins, range(count, len(outlook.origins), count)):
        rows = cut_window_rows(grid, origins, grid.ends, encoding)
        precedents = EarlierWindows(grid, plan, origins, get_stored)
        yield replace(rows, notes=outlook.notes, precedents=precedents, layout=layout)


def cut_split(split: Split, encoding: Encoding) -> Rows:
    sampler = WindowSampler(split.draw(EXPORT_WINDOWS))
    rows = cut_window_rows(sampler.stored.grid, sampler.indices, sampler.stored.ends, encoding)
    return replace(rows, precedents=sampler.precedents(sampler.indices))
