"""Loading a forecast's tables: as stored series for training and scoring, or as a window per row for predicting."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes, filed_under
from layers.kinds.pretrained.card import ModelCard
from layers.tasks.forecast.published.card import read_series_card
from trainer.config.sources import MEMORY_PREFIX, list_source_names
from trainer.data.column_types import Number
from trainer.data.rows import Indices, Rows, Split, as_float64
from trainer.data.tally import Tally
from trainer.dataset.abilities import Replay, Replays, TakesFuture
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset, DatasetLoader, RecordLayout, collect_notes
from trainer.readers.in_memory import Readable
from trainer.tasks.forecast.cutting import (
    cut_forecasts,
    cut_split,
    encode_series,
    find_training_windows,
    keep_filled_windows,
)
from trainer.tasks.forecast.fitting import fit_windows
from trainer.tasks.forecast.large.series import LargeSeries, draw_scored_series
from trainer.tasks.forecast.large.training import LargeForecast
from trainer.tasks.forecast.reading import (
    Series,
    cut_history,
    digest_table,
    get_sample,
    learn_series,
    read_plan,
    read_series,
    reread_series,
)
from trainer.tasks.forecast.sampler import StoredSeries, WindowSampler
from trainer.tasks.forecast.series.continuation import continue_series, needs_past
from trainer.tasks.forecast.series.gaps import check_gaps_declared
from trainer.tasks.forecast.series.grid import Grid, build_grid
from trainer.tasks.forecast.series.table import MOMENT, SeriesTable, are_filled, format_time
from trainer.tasks.forecast.settings import ForecastConfig, forecast_config
from trainer.tasks.forecast.window.origins import (
    find_split_ends,
    is_cut_once,
    list_rolling_origins,
)
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.replay import plan_replay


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
        learnt, axis, series = learn_series(data, earlier)
        is_new_run, table = earlier is None or new_targets, get_sample(series)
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
            encoding = _record_training(table, grid, training_ends, encoding)
            encoding = self._record_digest("train", series, encoding)

        stored = encode_series(grid, training_ends, encoding, tallies["train"])
        plan, training = stored.plan, _make_split(stored, find_training_windows(stored))
        splits = {"train": training.draw(data.limit) if data.limit else training}
        large = LargeForecast(series, training, encoding) if isinstance(series, LargeSeries) else None
        if large and large.is_needed:  # its own notes count all the series
            del tallies["train"]
        if is_divided := bool((validation_ends > training_ends).any()):
            splits["validation"] = _make_scored_split(replace(stored, ends=validation_ends), training_ends)
        mistakes, past = Mistakes(), [series]
        for split, source in data.sources().items():
            if split != "train":
                with mistakes.gather("data", split):
                    later = read_series(source, self.data, encoding)
                    splits[split] = self._make_later_split(past, later, encoding, tallies[split])
                    if earlier is None:
                        self.check_sentinels(WindowSampler(splits[split]).stored.grid.rows, encoding)
                    if split == "validation":
                        past.append(later)
                        encoding = self._record_digest(split, later, encoding) if is_new_run else encoding
        mistakes.raise_any()
        count = len(series.groups.sizes if isinstance(series, LargeSeries) else grid.starts)
        summary = (
            f"Series: {count:,}, {axis.frequency}. A window has {plan.history:,} steps of history and "
            f"{self.forecast.horizon:,} to forecast. The baseline is seasonal naive, with a season of {plan.season:,}"
        )
        reason = _describe_cut(grid, training_ends, validation_ends) if is_divided else None
        return Dataset(encoding, splits, reason, collect_notes(tallies), summary, large=large)

    def _read_card(self) -> ModelCard | None:
        """Describe the published model for which the windows are to be cut, if a layer has asked for one."""
        for name, wanted in self.data.prepared_for.items():
            with filed_under("data", "prepared_for", name):
                return read_series_card(wanted.source)
        return None

    def _record_digest(self, split: str, series: Series, encoding: Encoding) -> Encoding:
        """Store the digest of a split's table in the encoding, so that later scoring can tell if it has changed."""
        plan = WindowPlan.parse(encoding.sampling)
        plan = plan.clone(digests=plan.digests | {split: digest_table(series, self.data, encoding)})
        return encoding.model_copy(update={"sampling": plan.to_dict()})

    def read_labelled_split(self, source: Readable, encoding: Encoding, tally: Tally) -> Split:
        """Read windows to score from a source that continues the training file, and the validation file if any."""
        later = read_series(source, self.data, encoding)
        past: list[Series] = []
        for split in [each for each in self.data.sources() if each != "test"]:
            if (table := self._reread_split(split, past, later, encoding, tally)) is None:
                break
            past.append(table)
        return self._make_later_split(past, later, encoding, tally)

    def _reread_split(
        self, split: str, past: list[Series], later: Series, encoding: Encoding, tally: Tally
    ) -> Series | None:
        """Read a split's file again, as history for `later`.

        If the file is lost or changed, return None, or raise `InputError` if `later` cannot do without it.
        """
        plan = WindowPlan.parse(encoding.sampling)
        names = ", ".join(list_source_names(self.data.sources()[split]))
        try:
            if series := reread_series(split, self.data, encoding):
                return series
            problem = f"{names} has changed since training"
        except InputError:
            problem = f"{names} can no longer be read as it was in training"
        if (
            split in plan.digests
            and not names.startswith(MEMORY_PREFIX)
            and needs_past(get_sample(later), plan, self.forecast, has_training=bool(past))
        ):
            raise InputError(
                f"{problem}, and it holds the history of these rows",
                fix="bring it back, or score a file that also has the rows before these",
                place=get_sample(later).source,
            )
        tally.remarks.append(f"{problem}, so none of its rows serve as history")
        return None

    def read_input_rows(self, source: Readable, encoding: Encoding) -> Iterator[Rows]:
        parts = cut_history(read_series(source, self.data, encoding), None)
        return cut_forecasts(parts, source, encoding, self.data)

    def read_rows_with_future(self, source: Readable, future: Readable, encoding: Encoding) -> Iterator[Rows]:
        parts = cut_history(read_series(source, self.data, encoding), read_plan(future, self.data, encoding))
        return cut_forecasts(parts, future, encoding, self.data)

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

    def _make_later_split(self, past: list[Series], later: Series, encoding: Encoding, tally: Tally) -> Split:
        earlier, own, notes = draw_scored_series(past, later, self.data)
        tally.remarks += notes
        grid, firsts = continue_series(earlier, own, WindowPlan.parse(encoding.sampling), self.data, tally)
        ends = grid.find_end_of(grid.has_any(self.data.target))
        return _make_scored_split(encode_series(grid, ends, encoding, tally), firsts)


def _make_scored_split(stored: StoredSeries, firsts: Indices) -> Split:
    """Make the split of the windows from each series' step in `firsts` on."""
    return _make_split(
        stored, keep_filled_windows(stored, list_rolling_origins(stored.grid, firsts, stored.ends))
    )


def _make_split(stored: StoredSeries, origins: Indices) -> Split:
    if not len(origins):
        raise InputError(
            "no window has targets both before and after its origin",
            fix="give longer series, or ones with fewer gaps",
            place=stored.grid.rows.table.source,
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
        digests={},
        trained_until=float(as_float64(table.frame[MOMENT])[are_filled(table, encoding.target_fields)].max()),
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
