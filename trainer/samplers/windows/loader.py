"""Tables of series: read, split in time, and stored for the sampler or cut into rows that each hold a window."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes
from trainer.config.data import ForecastConfig
from trainer.config.sources import AnySource
from trainer.data.in_memory import Readable
from trainer.data.readers.base import Reader, Request
from trainer.data.readers.tables import TableReader
from trainer.data.rows import Field, Indices, LearntRows, Rows, Split, as_float64, joined
from trainer.data.sources import reader_for
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, DatasetLoader, split_notes
from trainer.inputs.window.encoder import WindowEncoder
from trainer.samplers.windows.continuation import continued, extended
from trainer.samplers.windows.fitting import described, fit_windows, require_same_windows
from trainer.samplers.windows.frequency import Frequency
from trainer.samplers.windows.grid import Grid, are_days, continues, in_time_order, on_grid
from trainer.samplers.windows.origins import hold_out_ends, rolling_origins, training_origins, with_values
from trainer.samplers.windows.plan import WindowPlan
from trainer.samplers.windows.rows import forecast_origins, static_columns, window_rows
from trainer.samplers.windows.sampler import StoredSeries, WindowSampler
from trainer.tables.table import Table

CELLS_AT_ONCE = 2_000_000
EXPORT_WINDOWS = 2048


class WindowLoader(DatasetLoader, of=WindowSampler):
    @cached_property
    def forecast(self) -> ForecastConfig:
        assert self.data.forecast is not None
        return self.data.forecast

    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset:
        data, tallies = self.data, {split: Tally() for split in self.data.sources()}
        learnt = self._learn(earlier)
        table = in_time_order(learnt.rows.table, self.forecast)
        if earlier is None:
            frequency = Frequency.infer(table.frame[self.forecast.time], continues(table, self.forecast))
        else:
            require_same_windows(earlier, data)
            frequency = WindowPlan.parse(earlier.sampling).frequency
        grid = on_grid(table, self.forecast, frequency)
        training_ends, validation_ends = hold_out_ends(grid, data)
        encoding = earlier
        if encoding is None:
            plan = WindowPlan.fit(grid, frequency, data.target[0], training_ends)
            encoding = fit_windows(learnt, grid, training_ends, plan, data)
            self.refuse_marks(Rows(table), encoding)

        stored = _stored(grid, training_ends, encoding, tallies["train"])
        plan = stored.plan
        usual_history = min(plan.history, max(self.forecast.horizon, plan.season))
        splits = {"train": self._split(stored, training_origins(grid, training_ends, usual_history))}
        splits["train"] = splits["train"].drawn(data.limit) if data.limit else splits["train"]
        if is_divided := bool((validation_ends > training_ends).any()):
            origins = rolling_origins(grid, training_ends, validation_ends)
            splits["validation"] = self._split(replace(stored, ends=validation_ends), origins)
        mistakes = Mistakes()
        for split, source in data.sources().items():
            if split != "train":
                with mistakes.gather("data", split):
                    splits[split] = self._later_split(source, table, encoding, tallies[split])
                    if earlier is None:
                        self.refuse_marks(WindowSampler(splits[split]).stored.grid.rows, encoding)
        mistakes.raise_any()
        summary = (
            f"Series: {len(grid.starts):,}, {frequency}. A window has {plan.history:,} steps of history and "
            f"{self.forecast.horizon:,} to forecast. The baseline is seasonal naive, with a season of {plan.season:,}"
        )
        reason = "the end of each series, in whole horizons" if is_divided else None
        return Dataset(encoding, splits, reason, split_notes(tallies), summary)

    def labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        training = None
        with suppress(InputError):  # a model may have left its data behind
            training = self._read(self.data.sources()["train"], encoding)
        return self._later_split(source, training, encoding, tally)

    def input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        plan, forecast = WindowPlan.parse(encoding.sampling), self.forecast
        grid = on_grid(self._read(source, encoding), forecast, plan.frequency, extra_steps=forecast.horizon)
        origins, times = forecast_origins(grid, encoding), _as_written(grid.times)
        ids = grid.ids
        if (
            ids is not None
            and isinstance(source, pl.DataFrame)
            and source.schema.get(ids.name, pl.String).is_integer()
        ):
            ids = ids.cast(source.schema[ids.name])
        count = max(CELLS_AT_ONCE // ((plan.history + forecast.horizon) * len(encoding.types)), 1)
        for start in range(0, len(origins), count):
            own = origins[start : start + count]
            ahead = times[(own[:, None] + np.arange(forecast.horizon)).ravel()].reshape((len(own), -1))
            rows = window_rows(grid, own, grid.ends, encoding)
            own_ids = None if ids is None else ids.slice(start, count)
            yield replace(rows, ids=own_ids, step_ids=ahead.arr.to_list(), notes=grid.rows.notes)

    def arranged(self, predictions: pl.DataFrame, rows: Rows, start: int) -> pl.DataFrame:
        """A row for each series and step."""
        assert rows.step_ids is not None
        columns = predictions.get_columns()
        columns.insert(rows.ids is not None, rows.step_ids.slice(start, len(predictions)))
        return self._by_step(columns)

    def arranged_with_truth(
        self, predictions: pl.DataFrame, split: Split, indices: Indices, source: Readable
    ) -> pl.DataFrame:
        """A row for each step of each window that lies within the data."""
        stored = WindowSampler(split).stored
        grid, steps = stored.grid, indices[:, None] + np.arange(self.forecast.horizon)
        times, series = _as_written(grid.times), grid.series[indices]
        ahead = times[np.minimum(steps, len(times) - 1).ravel()].reshape(steps.shape).arr.to_list()
        names = [
            *([] if grid.ids is None else [grid.ids[series]]),
            times[indices].rename(f"{times.name}_origin"),
            ahead,
        ]
        return self._by_step([*names, *predictions]).filter((steps < stored.ends[series, None]).ravel())

    def _by_step(self, columns: list[pl.Series]) -> pl.DataFrame:
        owners = np.repeat(np.arange(len(columns[0])), self.forecast.horizon)
        return pl.DataFrame([each.explode() if each.dtype == pl.List else each[owners] for each in columns])

    def labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        return _as_rows(self.labelled_split(source, encoding, Tally()), encoding)

    def own_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        splits = self.load(encoding, new_targets=False).splits
        validation = _as_rows(splits["validation"], encoding) if "validation" in splits else None
        return _as_rows(splits["train"], encoding), validation

    def _reader(self, source: Readable) -> Reader:
        data, forecast = self.data, self.forecast
        types = (
            dict.fromkeys(data.target, "number") | data.types | ({forecast.id: "text"} if forecast.id else {})
        )
        reader = reader_for(source, data.clone(types=types))
        if not isinstance(reader, TableReader):
            raise InputError(
                "a forecast needs a table", fix="give one with a row for each step", key=("data", "forecast")
            )
        return reader

    def _learn(self, earlier: Encoding | None) -> LearntRows:
        learnt = self._reader(self.data.sources()["train"]).learn(earlier.types if earlier else {})
        time = self.forecast.time
        if learnt.types[time].type not in ("number", "date"):
            fix = "name a column of dates or step numbers; if it is one, give its type under `data.types`"
            raise InputError(f"`{time}` holds no times", fix=fix, key=("data", "forecast", "time"))
        for name in self.data.target:
            if learnt.types[name].type != "number":
                raise InputError("only numbers can be forecast", fix="remove it", key=("data", "types", name))
        return learnt

    def _read(self, source: Readable, encoding: Encoding) -> Table:
        chunks = self._reader(source).read(Request(encoding.types, targets=encoding.target_fields))
        return in_time_order(joined(chunks).table, self.forecast)

    def _later_split(
        self, source: Readable, training: Table | None, encoding: Encoding, tally: Tally
    ) -> Split:
        """It continues the training file, and then the validation file if there is one."""
        plan, earlier = WindowPlan.parse(encoding.sampling), training
        validation: AnySource | None = self.data.sources().get("validation")
        if (
            training is not None
            and validation is not None
            and (isinstance(source, pl.DataFrame) or source != validation)
        ):
            with suppress(InputError):
                earlier = extended(training, self._read(validation, encoding), self.data)
        grid, firsts = continued(earlier, self._read(source, encoding), plan, self.data, tally)
        stored = _stored(grid, grid.after_last(grid.has_any(self.data.target)), encoding, tally)
        return self._split(stored, rolling_origins(grid, firsts, stored.ends))

    def _split(self, stored: StoredSeries, origins: Indices) -> Split:
        grid = stored.grid
        origins = with_values(origins, grid, stored.ends, grid.has_any(self.data.target), stored.plan.history)
        if not len(origins):
            fix = "give longer series, or ones with fewer gaps"
            raise InputError(
                "no window has targets both before and after its origin",
                fix=fix,
                place=grid.rows.table.source,
            )
        return Split(stored, origins)


def _stored(grid: Grid, ends: Indices, encoding: Encoding, tally: Tally) -> StoredSeries:
    tally.remarks += grid.rows.notes
    rows = described(grid, static_columns(encoding))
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
        table=replace(rows.table, frame=pl.DataFrame()),
        grid=grid,
        plan=WindowPlan.parse(encoding.sampling),
        ends=ends,
        blanks=blanks,
    )


def _as_rows(split: Split, encoding: Encoding) -> Rows:
    stored = WindowSampler(split).stored
    return window_rows(stored.grid, split.drawn(EXPORT_WINDOWS).rows, stored.ends, encoding)


def _as_written(times: pl.Series) -> pl.Series:
    """Days without a time of day, and whole numbers without a point."""
    if times.dtype.is_temporal():
        return times.dt.date() if are_days(times) else times
    return times.cast(pl.Int64) if ((times % 1 == 0) & (times.abs() < 2**53)).all() else times
