"""Loading a forecast's tables: as stored series for training and scoring, or as a window per row for predicting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes
from trainer.config.sources import MEMORY_PREFIX, list_source_names
from trainer.data.column_types import Date, Number, Verbatim
from trainer.data.rows import Field, Indices, LearntRows, Rows, Split, as_float64, join_rows
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, DatasetLoader, RecordLayout, collect_notes
from trainer.readers.base import Request
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.readers.tables.reader import TableReader
from trainer.tasks.forecast.fitting import fill_forward, fit_windows, require_same_windows
from trainer.tasks.forecast.sampler import StoredSeries, WindowSampler
from trainer.tasks.forecast.series.continuation import continue_series, needs_past
from trainer.tasks.forecast.series.gaps import check_gaps_declared
from trainer.tasks.forecast.series.grid import Grid, build_grid
from trainer.tasks.forecast.series.table import MOMENT, SeriesTable, are_filled, digest_series, format_time
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.window.encoder import WindowEncoder
from trainer.tasks.forecast.window.origins import (
    find_split_ends,
    is_cut_once,
    keep_filled_origins,
    list_rolling_origins,
    list_training_origins,
)
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.rows import cut_window_rows, find_forecast_origins, list_static_columns

CELLS_AT_ONCE = 2_000_000
EXPORT_WINDOWS = 2048


class WindowLoader(DatasetLoader, of=WindowSampler):
    @cached_property
    def forecast(self) -> ForecastConfig:
        return forecast_config(self.data)

    def record_layout(self, encoding: Encoding) -> RecordLayout:
        """Require only the time and the id of a record, since records for the horizon lack most other fields."""
        forecast, dates = self.forecast, WindowPlan.parse(encoding.sampling).axis.form.dates
        types = encoding.types | {forecast.time: dates or Number()}
        return RecordLayout(types, types.keys() - {forecast.time, forecast.id}, forecast.id, forecast.horizon)

    def load(self, earlier: Encoding | None, *, new_targets: bool) -> Dataset:
        data = self.data
        tallies = {split: Tally() for split in data.sources()}
        learnt = self._learn(earlier)
        is_new_run = earlier is None or new_targets
        if earlier is None:
            shown = {kind.day_first for kind in learnt.types.values() if isinstance(kind, Date)} - {None}
            axis, table = TimeAxis.learn(learnt.rows.table, data, shown.pop() if len(shown) == 1 else None)
        else:
            require_same_windows(earlier, data)
            axis = WindowPlan.parse(earlier.sampling).axis
            table = axis.read(learnt.rows.table, data)
        table = axis.conform(table, self.forecast)
        if is_new_run:
            check_gaps_declared(
                table,
                axis.frequency.count_steps_between(axis.get_counted_times(table, self.forecast))[0],
                data,
            )
        grid = build_grid(table, data, axis)
        training_ends, validation_ends = find_split_ends(grid, data)
        encoding = earlier
        if encoding is None:
            plan = WindowPlan.fit(grid, data.target[0], training_ends)
            encoding = fit_windows(learnt, grid, training_ends, plan, data)
            self.check_sentinels(Rows(table), encoding)
        if is_new_run:
            encoding = self._record_digest("train", table, encoding)

        stored = _encode_series(grid, training_ends, encoding, tallies["train"])
        plan = stored.plan
        usual_history = min(plan.history, max(self.forecast.horizon, plan.season))
        splits = {
            "train": self._make_split(stored, list_training_origins(grid, training_ends, usual_history))
        }
        if data.limit:
            splits["train"] = splits["train"].draw(data.limit)
        if is_divided := bool((validation_ends > training_ends).any()):
            origins = list_rolling_origins(grid, training_ends, validation_ends)
            splits["validation"] = self._make_split(replace(stored, ends=validation_ends), origins)
        mistakes, past = Mistakes(), [table]
        for split, source in data.sources().items():
            if split != "train":
                with mistakes.gather("data", split):
                    later = self._read(source, encoding)
                    splits[split] = self._make_later_split(past, later, encoding, tallies[split])
                    if earlier is None:
                        self.check_sentinels(WindowSampler(splits[split]).stored.grid.rows, encoding)
                    if split == "validation":
                        past.append(later)
                        encoding = self._record_digest(split, later, encoding) if is_new_run else encoding
        mistakes.raise_any()
        summary = (
            f"Series: {len(grid.starts):,}, {axis.frequency}. A window has {plan.history:,} steps of history and "
            f"{self.forecast.horizon:,} to forecast. The baseline is seasonal naive, with a season of {plan.season:,}"
        )
        reason = _describe_cut(grid, training_ends, validation_ends) if is_divided else None
        return Dataset(encoding, splits, reason, collect_notes(tallies), summary)

    def _record_digest(self, split: str, table: SeriesTable, encoding: Encoding) -> Encoding:
        """Store the digest of a split's table in the encoding, so that later scoring can tell if it has changed."""
        plan = WindowPlan.parse(encoding.sampling)
        digest = digest_series(table, self.forecast, list(encoding.types))
        if split == "train":
            until = as_float64(table.frame[MOMENT])[are_filled(table, self.data.target)].max()
            plan = plan.clone(digests={}, trained_until=float(until))
        plan = plan.clone(digests=plan.digests | {split: digest})
        return encoding.model_copy(update={"sampling": plan.to_dict()})

    def read_labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        """Read windows to score from a source that continues the training file, and the validation file if any."""
        later = self._read(source, encoding)
        past: list[SeriesTable] = []
        for split in [each for each in self.data.sources() if each != "test"]:
            if (table := self._reread_split(split, past, later, encoding, tally)) is None:
                break
            past.append(table)
        return self._make_later_split(past, later, encoding, tally)

    def _reread_split(
        self, split: str, past: list[SeriesTable], later: SeriesTable, encoding: Encoding, tally: Tally
    ) -> SeriesTable | None:
        """Read a split's file again, as history for `later`.

        If the file is lost or changed, return None, or raise `InputError` if `later` cannot do without it.
        """
        source, plan = self.data.sources()[split], WindowPlan.parse(encoding.sampling)
        names = ", ".join(list_source_names(source))
        try:
            table = self._read(source, encoding)
            digest = plan.digests.get(split)
            if digest in (None, digest_series(table, self.forecast, list(encoding.types))):
                return table
            problem = f"{names} has changed since training"
        except InputError:
            problem = f"{names} can no longer be read as it was in training"
        if (
            split in plan.digests
            and not names.startswith(MEMORY_PREFIX)
            and needs_past(later, past, plan, self.forecast)
        ):
            raise InputError(
                f"{problem}, and it holds the history of these rows",
                fix="bring it back, or score a file that also has the rows before these",
                place=later.source,
            )
        tally.remarks.append(f"{problem}, so none of its rows serve as history")
        return None

    def read_input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        plan, forecast = WindowPlan.parse(encoding.sampling), self.forecast
        grid = build_grid(self._read(source, encoding), self.data, plan.axis, extra_steps=forecast.horizon)
        origins = find_forecast_origins(grid, encoding)
        steps = origins[:, None] + np.arange(forecast.horizon)
        ahead = grid.write_times(steps.ravel()).reshape(steps.shape).arr.to_list()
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
            rows = cut_window_rows(grid, own, grid.ends, encoding)
            own_ids = None if ids is None else ids.slice(start, count)
            yield replace(rows, ids=own_ids, step_ids=ahead.slice(start, count), notes=grid.rows.notes)

    def arrange_predictions(self, predictions: pl.DataFrame, rows: Rows, start: int) -> pl.DataFrame:
        """Spread predictions to a row for each series and step, with the step's time after the series' id."""
        assert rows.step_ids is not None
        columns = predictions.get_columns()
        columns.insert(0 if rows.ids is None else 1, rows.step_ids.slice(start, len(predictions)))
        return self._explode_steps(columns)

    def arrange_scored_predictions(
        self, predictions: pl.DataFrame, split: Split, indices: Indices, source: Readable
    ) -> pl.DataFrame:
        """Spread predictions to a row for each window and step, with the series, the origin and the time in front."""
        stored = WindowSampler(split).stored
        grid, steps = stored.grid, indices[:, None] + np.arange(self.forecast.horizon)
        series = grid.series[indices]
        times = grid.write_times(np.minimum(steps, grid.ends[series, None] - 1).ravel())
        ahead = times.reshape(steps.shape).arr.to_list()
        names = [
            *([] if grid.ids is None else [grid.ids[series]]),
            ahead.list.first().rename(f"{times.name}_origin"),
            ahead,
        ]
        return self._explode_steps([*names, *predictions]).filter((steps < stored.ends[series, None]).ravel())

    def _explode_steps(self, columns: list[pl.Series]) -> pl.DataFrame:
        owners = np.repeat(np.arange(len(columns[0])), self.forecast.horizon)
        return pl.DataFrame([each.explode() if each.dtype == pl.List else each[owners] for each in columns])

    def read_labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        return _as_rows(self.read_labelled_split(source, encoding, Tally()), encoding)

    def read_training_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        splits = self.load(encoding, new_targets=False).splits
        validation = _as_rows(splits["validation"], encoding) if "validation" in splits else None
        return _as_rows(splits["train"], encoding), validation

    def _make_reader(self, source: Readable) -> TableReader:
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
        known = earlier.types if earlier else {self.forecast.time: Verbatim()}
        learnt = self._make_reader(self.data.sources()["train"]).learn(known)
        for name in self.data.target:
            if learnt.types[name].type != "number":
                raise InputError("only numbers can be forecast", fix="remove it", key=("data", "types", name))
        return learnt

    def _read(self, source: Readable, encoding: Encoding) -> SeriesTable:
        chunks = self._make_reader(source).read(Request(encoding.types, targets=encoding.target_fields))
        axis = WindowPlan.parse(encoding.sampling).axis
        return axis.conform(axis.read(join_rows(chunks).table, self.data), self.forecast)

    def _make_later_split(
        self, past: list[SeriesTable], later: SeriesTable, encoding: Encoding, tally: Tally
    ) -> Split:
        grid, firsts = continue_series(past, later, WindowPlan.parse(encoding.sampling), self.data, tally)
        stored = _encode_series(grid, grid.find_end_of(grid.has_any(self.data.target)), encoding, tally)
        return self._make_split(stored, list_rolling_origins(grid, firsts, stored.ends))

    def _make_split(self, stored: StoredSeries, origins: Indices) -> Split:
        grid = stored.grid
        origins = keep_filled_origins(
            origins, grid, stored.ends, grid.has_any(self.data.target), stored.plan.history
        )
        if not len(origins):
            fix = "give longer series, or ones with fewer gaps"
            raise InputError(
                "no window has targets both before and after its origin",
                fix=fix,
                place=grid.rows.table.source,
            )
        return Split(stored, origins)


def _encode_series(grid: Grid, ends: Indices, encoding: Encoding, tally: Tally) -> StoredSeries:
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
        table=replace(rows.table, frame=pl.DataFrame([] if grid.ids is None else [grid.ids[grid.series]])),
        grid=grid,
        plan=WindowPlan.parse(encoding.sampling),
        ends=ends,
        blanks=blanks,
    )


def _as_rows(split: Split, encoding: Encoding) -> Rows:
    stored = WindowSampler(split).stored
    return cut_window_rows(stored.grid, split.draw(EXPORT_WINDOWS).rows, stored.ends, encoding)


def _describe_cut(grid: Grid, training_ends: Indices, validation_ends: Indices) -> str:
    if not is_cut_once(grid):
        return "the end of each series, in whole horizons"
    is_divided = validation_ends > training_ends
    firsts, lasts = training_ends[is_divided], validation_ends[is_divided] - 1
    first, last = firsts[grid.moments[firsts].argmin()], lasts[grid.moments[lasts].argmax()]
    return f"all series from {format_time(grid.times, first)} to {format_time(grid.times, last)}, in whole horizons"
