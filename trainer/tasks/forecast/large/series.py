"""A table of series that is too large for memory, from which any whole series can be read."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from trainer.config.data import DataConfig
from trainer.data.cache import NewEntry, open_entry
from trainer.data.column_types import ColumnType, Text
from trainer.data.rows import join_rows
from trainer.data.table import Table
from trainer.readers.base import Request
from trainer.readers.tables.grouping import (
    KEY,
    GroupedTable,
    GroupReader,
    add_sizes,
    count_rows,
    cut_groups,
    draw_groups,
)
from trainer.readers.tables.sampling import HeldRows, TooLarge
from trainer.tasks.forecast.series.table import (
    MOMENT,
    SeriesTable,
    are_filled,
    find_last_filled,
    make_series_keys,
    require_keys,
)
from trainer.tasks.forecast.settings import forecast_config
from trainer.tasks.forecast.time.axis import TimeAxis

LAST = "last.json"


def group_series(large: TooLarge, reader: GroupReader) -> GroupedTable:
    """Sort the rows of the table that `reader` found too large into series, in the cache."""
    data, forecast = reader.data, forecast_config(reader.data)

    def read_keys(held: HeldRows) -> pl.Series:
        ids = _convert(held, reader, dict.fromkeys(forecast.ids, Text()))
        require_keys(replace(ids, frame=ids.frame.with_columns(held.cells.frame[forecast.time])), forecast)
        return find_keys(ids, data)

    return GroupedTable(large, forecast.ids, set(data.ignore) - {*forecast.ids, forecast.time}, read_keys)


def _convert(held: HeldRows, reader: GroupReader, types: Mapping[str, ColumnType]) -> Table:
    request = Request(types, targets=reader.data.target)
    return join_rows(replace(reader, held=held).read(request)).table


@dataclass(frozen=True)
class LargeSeries:
    """The series of a grouped table, as a model with these `types` and this `axis` reads them."""

    groups: GroupedTable
    reader: GroupReader
    types: Mapping[str, ColumnType]
    axis: TimeAxis

    @property
    def data(self) -> DataConfig:
        return self.reader.data

    def read(self, keys: pl.Series) -> SeriesTable:
        """Read the series with these keys. If there are none, the one that ends last stands in."""
        is_held = self.groups.sizes[KEY].is_in(keys.implode()).any()
        return replace(self._read(keys if is_held else self._last_key), end=self._end)

    @cached_property
    def sample(self) -> SeriesTable:
        """Random series that stand for the whole table, and end as late as it does."""
        return self.read(_add_last_key(self.groups.draw_keys(), self, self.data))

    def cut_keys(self, wanted: pl.Series | None = None) -> Iterator[pl.Series]:
        """Cut the keys of all series into parts that fit in memory, or only the `wanted` ones, which may be new."""
        sizes = self.groups.sizes
        if wanted is not None:
            sizes = add_sizes([count_rows(wanted), sizes.filter(pl.col(KEY).is_in(wanted.implode()))])
        return cut_groups(sizes, self.groups.sample_rows)

    def _read(self, keys: pl.Series) -> SeriesTable:
        table = _convert(self.groups.take(keys), self.reader, self.types)
        return self.axis.conform_part(self.axis.read(table, self.data), forecast_config(self.data))

    @cached_property
    def _end(self) -> Table | None:
        return find_last_filled(self._read(self._last_key), self.data.target)

    @cached_property
    def _last_key(self) -> pl.Series:
        """The key of a series that has the table's last target value. Finding it takes a pass, so it is cached."""

        def write(entry: NewEntry) -> None:
            entry.append(LAST, json.dumps(self._find_last_key()).encode())

        settings = [self.axis.to_dict(), forecast_config(self.data).time, self.data.target]
        with open_entry([self.groups.sampling.key, *settings], write) as folder:
            return pl.Series(KEY, [json.loads((folder / LAST).read_bytes())])

    def _find_last_key(self) -> str:
        forecast, targets, lasts = forecast_config(self.data), self.data.target, []
        types = {name: self.types[name] for name in (*forecast.ids, forecast.time, *targets)}
        for keys in self.cut_keys():
            table = _convert(self.groups.take(keys), self.reader, types)
            table = table.filter(pl.Series(are_filled(table, targets)))
            if len(table.lines):
                # One row of each time will do, and a time that the calendar excludes is no end.
                table = self.axis.read(
                    table.filter(table.frame[forecast.time].is_first_distinct()), self.data
                )
                is_closed = self.axis.frequency.are_closed(self.axis.get_counted_times(table, forecast))
                lasts.append(find_last_filled(table.filter(pl.Series(~is_closed)), targets))
        found = [each for each in lasts if each]
        last = found and find_last_filled(Table.concat(found), targets)
        return str(find_keys(last, self.data)[0] if last else self.groups.sizes[KEY][0])


def find_keys(table: Table, data: DataConfig) -> pl.Series:
    """The key by which each row's series is stored."""
    return make_series_keys(table.frame, forecast_config(data), tidies=True).rename(KEY)


def draw_scored_series(
    past: Sequence[SeriesTable | LargeSeries], later: SeriesTable | LargeSeries, data: DataConfig
) -> tuple[list[SeriesTable], SeriesTable, list[str]]:
    """Bring the tables to be scored into memory. If any is large, all keep the same random series, as a note says."""
    tables = [*past, later]
    if not (large := [each for each in tables if isinstance(each, LargeSeries)]):
        *earlier, own = (each for each in tables if isinstance(each, SeriesTable))
        return earlier, own, []
    counts = [
        each.groups.sizes if isinstance(each, LargeSeries) else count_rows(find_keys(each, data))
        for each in tables
    ]
    sizes = add_sizes(counts)
    if forecast_config(data).gaps != "zero":  # with zeros, a series that has no later row is scored too
        sizes = sizes.filter(pl.col(KEY).is_in(counts[-1][KEY].implode()))
    keys = draw_groups(sizes, min(each.groups.sample_rows for each in large), data.split.seed)
    for each in tables:  # no table may seem to end earlier than it does
        keys = _add_last_key(keys, each, data)
    *earlier, own = (
        each.read(keys) if isinstance(each, LargeSeries) else _keep(each, keys, data) for each in tables
    )
    count = sizes[KEY].is_in(keys.implode()).sum()
    note = (
        f"only {count:,} of the {len(sizes):,} series are scored, drawn at random; "
        "`data.cells_in_memory=null` scores all, if they fit in memory"
    )
    return earlier, own, [note] if count < len(sizes) else []


def _add_last_key(keys: pl.Series, table: SeriesTable | LargeSeries, data: DataConfig) -> pl.Series:
    """Add the key of a table's series that ends last, unless one of `keys` ends as late."""
    table = table.read(keys) if isinstance(table, LargeSeries) else table
    last = table.end or find_last_filled(table, data.target) or table.take(np.array([0]))
    own = find_last_filled(_keep(table, keys, data), data.target)
    if own and own.frame[MOMENT].equals(last.frame[MOMENT]):
        return keys
    return pl.concat([keys, find_keys(last, data)])


def _keep(table: SeriesTable, keys: pl.Series, data: DataConfig) -> SeriesTable:
    return table.filter(find_keys(table, data).is_in(keys.implode()))
