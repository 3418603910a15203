"""Reading a forecast's tables as series: into memory, or into the cache if they are too large."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from layers.errors import InputError, listing
from layers.tasks.forecast.window.spec import FUTURE
from trainer.config.data import DataConfig
from trainer.data.column_types import Date, Verbatim
from trainer.data.rows import LearntRows, join_rows
from trainer.dataset.encoding import Encoding
from trainer.readers.base import Request
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.readers.tables.grouping import GroupReader
from trainer.readers.tables.reader import TableReader
from trainer.readers.tables.sampling import TooLarge, digest_files
from trainer.tasks.forecast.fitting import require_same_windows
from trainer.tasks.forecast.large.series import LargeSeries, find_keys, group_series
from trainer.tasks.forecast.outlook.asked import name_as_plan
from trainer.tasks.forecast.series.table import SeriesTable, digest_series
from trainer.tasks.forecast.series.wide import explain_wide_table
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis
from trainer.tasks.forecast.window.plan import WindowPlan
from trainer.tasks.forecast.window.rows import list_static_columns

Series = SeriesTable | LargeSeries
OF_FILES = "files:"
"""How the digest of a large table begins. It is of the files' bytes, where a small table's is of its values."""


def learn_series(data: DataConfig, earlier: Encoding | None) -> tuple[LearntRows, TimeAxis, Series]:
    """Read the training table, and learn the types and the time axis that no `earlier` run has fixed."""
    forecast, source, groups = forecast_config(data), data.sources()["train"], None
    reader = _make_reader(source, data)
    known = earlier.types if earlier else {forecast.time: Verbatim()}
    with explain_wide_table(source, data):
        try:
            learnt = reader.learn_within_bound(known)
        except TooLarge as large:
            groups = group_series(large, reader)
    if groups is not None:
        learnt = replace(reader, held=groups.take(groups.draw_keys())).learn(known)
    for name in data.target:
        if learnt.types[name].type != "number":
            raise InputError("only numbers can be forecast", fix="remove it", key=("data", "types", name))
    if earlier is None:
        shown = {kind.day_first for kind in learnt.types.values() if isinstance(kind, Date)} - {None}
        axis, table = TimeAxis.learn(learnt.rows.table, data, shown.pop() if len(shown) == 1 else None)
    else:
        require_same_windows(earlier, data)
        axis = WindowPlan.parse(earlier.sampling).axis
        table = axis.read(learnt.rows.table, data)
    table = axis.conform(table, forecast)
    return learnt, axis, table if groups is None else LargeSeries(groups, reader, learnt.types, axis)


def read_series(
    source: Readable, data: DataConfig, encoding: Encoding, *, is_training: bool = False
) -> Series:
    """Read a table with the types of training. With `is_training`, it is `data.train`, so `data.where` applies."""
    reader, axis = _make_reader(source, data), WindowPlan.parse(encoding.sampling).axis
    request = Request(
        encoding.types, targets=encoding.target_fields, is_training=is_training, may_sample=True
    )
    groups = None
    with explain_wide_table(source, data):
        try:
            table = join_rows(reader.read(request)).table
        except TooLarge as large:
            groups = group_series(large, reader)
    if groups is not None:  # its sample shows whether it has the model's frequency
        table = join_rows(replace(reader, held=groups.take(groups.draw_keys())).read(request)).table
    series = axis.conform(axis.read(table, data), forecast_config(data))
    return series if groups is None else LargeSeries(groups, reader, encoding.types, axis)


def reread_series(split: str, data: DataConfig, encoding: Encoding) -> Series | None:
    """Read the file of a run's split again. None if it has changed since training."""
    digest = WindowPlan.parse(encoding.sampling).digests.get(split)
    was_large = digest is not None and digest.startswith(OF_FILES)
    data = data if was_large else data.clone(cells_in_memory=None)
    series = read_series(data.sources()[split], data, encoding, is_training=split == "train")
    found = _digest_files(get_sample(series)) if was_large else digest_table(series, data, encoding)
    return series if digest in (None, found) else None


def digest_table(series: Series, data: DataConfig, encoding: Encoding) -> str:
    if isinstance(series, LargeSeries):
        return _digest_files(series.sample)
    return digest_series(series, forecast_config(data), list(encoding.types))


def _digest_files(table: SeriesTable) -> str:
    return OF_FILES + hashlib.sha256("".join(digest_files(table.files)).encode()).hexdigest()


def get_sample(series: Series) -> SeriesTable:
    """All of a small table's series, or those that stand for a large one's."""
    return series.sample if isinstance(series, LargeSeries) else series


def cut_history(
    history: Series, future: SeriesTable | None
) -> list[Callable[[], tuple[SeriesTable, SeriesTable | None]]]:
    """Cut a history into parts that fit in memory. Each reads its series, and their rows of any plan `future`."""
    if isinstance(history, SeriesTable):
        return [lambda: (history, future)]
    wanted = None if future is None else find_keys(future, history.data)

    def read_part(keys: pl.Series) -> tuple[SeriesTable, SeriesTable | None]:
        if future is None or wanted is None:
            return history.read(keys), None
        return history.read(keys), future.filter(wanted.is_in(keys.implode()))

    return [partial(read_part, keys) for keys in history.cut_keys(wanted)]


def read_plan(source: Readable, data: DataConfig, encoding: Encoding) -> SeriesTable:
    """Read the ids, the times and the known columns of a plan. The cells of other columns are not used."""
    forecast = forecast_config(data)
    wanted = {forecast.time, *forecast.ids, *forecast.known}
    types = {name: kind for name, kind in encoding.types.items() if name in wanted}
    unused = sorted(
        {*encoding.input_fields} - {*wanted, *encoding.target_fields, *list_static_columns(encoding)}
    )
    request = Request(types | dict.fromkeys(unused, Verbatim()), optional=unused)
    with name_as_plan(list(types)), explain_wide_table(source, data):
        table = join_rows(_make_reader(source, data).read(request)).table
        notes = list(table.notes)
        if given := [name for name in unused if name in table.frame]:
            notes.append(
                f"the plan's {listing(given)} is not used, since it is not under `data.forecast.known`"
            )
        frame = table.frame.drop(given)
        table = replace(table, frame=frame, notes=notes, source=table.source if table.files else FUTURE)
        table = table.filter(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())
        return WindowPlan.parse(encoding.sampling).axis.read(table, data, "keep only one of the two rows")


def _make_reader(source: Readable, data: DataConfig) -> GroupReader:
    ids = forecast_config(data).ids
    data = data.clone(
        types=dict.fromkeys(data.target, "number") | data.types | dict.fromkeys(ids, "text"),
        cells_in_memory=data.cells_in_memory if ids else None,  # a series is always held whole
    )
    reader = reader_for(source, data)
    if not isinstance(reader, TableReader):
        raise InputError(
            "a forecast needs a table", fix="give one with a row for each step", key=("data", "forecast")
        )
    return GroupReader(reader.source, data)
