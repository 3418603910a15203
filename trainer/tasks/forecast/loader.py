"""Loading a forecast's tables: as stored series for training and scoring, or as a window per row for predicting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes, filed_under, listing
from layers.kinds.pretrained.card import ModelCard
from layers.tasks.forecast.published.card import read_series_card
from layers.tasks.forecast.window.spec import FUTURE
from trainer.config.sources import MEMORY_PREFIX, list_source_names
from trainer.data.column_types import Date, Number, Verbatim
from trainer.data.rows import Indices, LearntRows, Rows, Split, as_float64, join_rows
from trainer.data.tally import Tally
from trainer.dataset.abilities import Replay, Replays, TakesFuture
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, DatasetLoader, RecordLayout, collect_notes
from trainer.readers.base import Request
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.readers.tables.reader import TableReader
from trainer.tasks.forecast.cutting import cut_outlook, cut_split, encode_series
from trainer.tasks.forecast.fitting import fit_windows, require_same_windows
from trainer.tasks.forecast.outlook.asked import name_as_plan
from trainer.tasks.forecast.outlook.choice import choose_outlook
from trainer.tasks.forecast.sampler import StoredSeries, WindowSampler
from trainer.tasks.forecast.series.continuation import continue_series, needs_past
from trainer.tasks.forecast.series.gaps import check_gaps_declared
from trainer.tasks.forecast.series.grid import Grid, build_grid
from trainer.tasks.forecast.series.table import MOMENT, SeriesTable, are_filled, digest_series, format_time
from trainer.tasks.forecast.series.wide import explain_wide_table
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.window.origins import (
    find_split_ends,
    is_cut_once,
    keep_filled_origins,
    list_rolling_origins,
    list_training_origins,
)
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.replay import plan_replay
from trainer.tasks.forecast.window.rows import list_static_columns


class WindowLoader(DatasetLoader, TakesFuture, Replays, of=WindowSampler):
    @cached_property
    def forecast(self) -> ForecastConfig:
        return forecast_config(self.data)

    def record_layout(self, encoding: Encoding) -> RecordLayout:
        """Require only the time and the id of a record, since records for the horizon lack most other fields."""
        forecast, dates = self.forecast, WindowPlan.parse(encoding.sampling).axis.form.dates
        types = encoding.types | {forecast.time: dates or Number()}
        return RecordLayout(
            types, types.keys() - {forecast.time, *forecast.ids}, forecast.ids, forecast.horizon
        )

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
            card = self._read_card()
            encoding = fit_windows(learnt, grid, training_ends, WindowPlan.fit(grid, data, card), data, card)
            self.check_sentinels(Rows(table), encoding)
        if is_new_run:
            encoding = self._record_digest(
                "train", table, _record_training(table, grid, training_ends, encoding)
            )

        stored = encode_series(grid, training_ends, encoding, tallies["train"])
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

    def _read_card(self) -> ModelCard | None:
        """Describe the published model for which the windows are to be cut, if a layer has asked for one."""
        for name, wanted in self.data.prepared_for.items():
            with filed_under("data", "prepared_for", name):
                return read_series_card(wanted.source)
        return None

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
        outlook = choose_outlook(self._read(source, encoding), None, encoding, self.data)
        return cut_outlook(outlook, source, encoding)

    def read_rows_with_future(self, source: Readable, future: Readable, encoding: Encoding) -> Iterator[Rows]:
        tables = self._read(source, encoding), self._read_future(future, encoding)
        return cut_outlook(choose_outlook(*tables, encoding, self.data), future, encoding)

    def plan_replay(self, encoding: Encoding, count: int) -> Replay | None:
        return plan_replay(encoding, self.forecast, count)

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
            *grid.take_ids(series),
            ahead.list.first().rename(f"{times.name}_origin"),
            ahead,
        ]
        return self._explode_steps([*names, *predictions]).filter((steps < stored.ends[series, None]).ravel())

    def _explode_steps(self, columns: list[pl.Series]) -> pl.DataFrame:
        owners = np.repeat(np.arange(len(columns[0])), self.forecast.horizon)
        return pl.DataFrame([each.explode() if each.dtype == pl.List else each[owners] for each in columns])

    def read_labelled_rows(self, source: Readable, encoding: Encoding) -> Rows:
        return cut_split(self.read_labelled_split(source, encoding, Tally()), encoding)

    def read_training_rows(self, encoding: Encoding) -> tuple[Rows, Rows | None]:
        splits = self.load(encoding, new_targets=False).splits
        validation = cut_split(splits["validation"], encoding) if "validation" in splits else None
        return cut_split(splits["train"], encoding), validation

    def _make_reader(self, source: Readable) -> TableReader:
        data, forecast = self.data, self.forecast
        types = dict.fromkeys(data.target, "number") | data.types | dict.fromkeys(forecast.ids, "text")
        reader = reader_for(source, data.clone(types=types))
        if not isinstance(reader, TableReader):
            raise InputError(
                "a forecast needs a table", fix="give one with a row for each step", key=("data", "forecast")
            )
        return reader

    def _learn(self, earlier: Encoding | None) -> LearntRows:
        known = earlier.types if earlier else {self.forecast.time: Verbatim()}
        source = self.data.sources()["train"]
        with explain_wide_table(source, self.data):
            learnt = self._make_reader(source).learn(known)
        for name in self.data.target:
            if learnt.types[name].type != "number":
                raise InputError("only numbers can be forecast", fix="remove it", key=("data", "types", name))
        return learnt

    def _read(self, source: Readable, encoding: Encoding) -> SeriesTable:
        with explain_wide_table(source, self.data):
            rows = join_rows(
                self._make_reader(source).read(Request(encoding.types, targets=encoding.target_fields))
            )
        axis = WindowPlan.parse(encoding.sampling).axis
        return axis.conform(axis.read(rows.table, self.data), self.forecast)

    def _read_future(self, source: Readable, encoding: Encoding) -> SeriesTable:
        """Read the ids, the times and the known columns of a plan. The cells of other columns are not used."""
        forecast = self.forecast
        wanted = {forecast.time, *forecast.ids, *forecast.known}
        types = {name: kind for name, kind in encoding.types.items() if name in wanted}
        unused = sorted(
            {*encoding.input_fields} - {*wanted, *encoding.target_fields, *list_static_columns(encoding)}
        )
        request = Request(types | dict.fromkeys(unused, Verbatim()), optional=unused)
        with name_as_plan(list(types)), explain_wide_table(source, self.data):
            table = join_rows(self._make_reader(source).read(request)).table
            notes = list(table.notes)
            if given := [name for name in unused if name in table.frame]:
                notes.append(
                    f"the plan's {listing(given)} is not used, since it is not under `data.forecast.known`"
                )
            frame = table.frame.drop(given)
            table = replace(table, frame=frame, notes=notes, source=table.source if table.files else FUTURE)
            table = table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
            return WindowPlan.parse(encoding.sampling).axis.read(
                table, self.data, "keep only one of the two rows"
            )

    def _make_later_split(
        self, past: list[SeriesTable], later: SeriesTable, encoding: Encoding, tally: Tally
    ) -> Split:
        grid, firsts = continue_series(past, later, WindowPlan.parse(encoding.sampling), self.data, tally)
        stored = encode_series(grid, grid.find_end_of(grid.has_any(self.data.target)), encoding, tally)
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


def _record_training(table: SeriesTable, grid: Grid, ends: Indices, encoding: Encoding) -> Encoding:
    """Store in the encoding up to which time the network is trained, and which known columns it sees blank."""
    plan = WindowPlan.parse(encoding.sampling)
    latest = float(as_float64(grid.times[ends[ends > grid.starts] - 1]).max())
    rows = table.frame.filter(
        are_filled(table, encoding.target_fields) & (as_float64(table.frame[grid.forecast.time]) <= latest)
    )
    blank = [name for name in grid.forecast.known if name in rows and rows[name].has_nulls()]
    plan = plan.clone(
        learnt_until=latest if plan.learnt_until is None else max(latest, plan.learnt_until),
        may_be_blank=sorted({*plan.may_be_blank, *blank}),
    )
    return encoding.model_copy(update={"sampling": plan.to_dict()})


def _describe_cut(grid: Grid, training_ends: Indices, validation_ends: Indices) -> str:
    if not is_cut_once(grid.forecast, grid.axis):
        return "the end of each series, in whole horizons"
    is_divided = validation_ends > training_ends
    firsts, lasts = training_ends[is_divided], validation_ends[is_divided] - 1
    first, last = firsts[grid.moments[firsts].argmin()], lasts[grid.moments[lasts].argmax()]
    return f"all series from {format_time(grid.times, first)} to {format_time(grid.times, last)}, in whole horizons"
