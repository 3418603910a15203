"""Reading a table within a bound on memory: whole if it is small, and otherwise as a random sample of its rows.

Stored runs rely on the sample staying the same.
"""

import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from trainer.data.cache import NewEntry, open_entry
from trainer.data.digests import digest_data
from trainer.data.rows import Array, Sampling
from trainer.data.table import Table
from trainer.readers.tables.condition import Condition
from trainer.readers.tables.files.opening import RawTable

LEAST_ROW_CELLS = 16
"""A row counts as at least this many cells, for the hashes and indices that splitting takes."""
LONG_CELL_BYTES, BYTES_PER_CELL = 32, 4
"""A column whose cells are longer than the first counts a cell for so many bytes, since texts grow when split."""
ITEM_BYTES = 8
SAMPLES_IN_BOUND = 4
LEAST_SAMPLE = 50
MOST_LABELS = 20_000
"""A target with more different cells than this has no labels to keep."""
CELLS, LINES, FACTS = "cells.parquet", "line", "facts.json"

T = TypeVar("T")


@dataclass(frozen=True)
class HeldRows:
    """Unconverted rows that were read earlier, to stand in for all the rows of the table `raw`."""

    raw: RawTable
    cells: Table


@dataclass(frozen=True)
class Selection:
    """Which rows of a table to read. By default all."""

    where: str | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    """The declared types of any columns in `where`."""
    most_cells: int | None = None
    """A table of more cells gives a sample, or without `may_sample` raises `TooLarge`."""
    seed: int = 0
    may_sample: bool = True
    held: HeldRows | None = None

    def open(self, open_files: Callable[[], RawTable]) -> RawTable:
        """Open the table, unless its rows are held. Opening thousands of files takes many seconds."""
        return open_files() if self.held is None else self.held.raw

    def read_chunks(
        self, raw: RawTable, names: Sequence[str], *, keep_blank_rows: bool = False
    ) -> Iterator[Table]:
        if self.held is not None:
            return iter([replace(self.held.cells, frame=self.held.cells.frame[list(names)])])
        if self.where is None:
            return raw.read_chunks(names, keep_blank_rows=keep_blank_rows)
        return Condition(self.where, raw, self.types).read_chunks(names)


class Lots:
    """A random number from 0 to 1 for each row of a table, in order. A sample has the rows with the lowest."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng([seed, 1])

    def draw(self, rows: int) -> Array:
        return self._random.random(rows)


class TooLarge(Exception):
    """A table has more cells than its selection allows."""

    def __init__(self, raw: RawTable, selection: Selection, sample_rows: int) -> None:
        self.raw = raw
        self.selection = selection
        self.sample_rows = sample_rows


def read_within_bound(
    raw: RawTable,
    names: Sequence[str],
    selection: Selection,
    convert: Callable[[Iterator[Table]], T],
    labelled: Sequence[str] = (),
) -> tuple[T, Sampling | None]:
    """Give what `convert` makes of a table's chunks, or of a sample's if it is too large, and how that was drawn.

    A sample also has a row for each label of the `labelled` columns, however rare. Only files are sampled, since what
    is in memory fits there, and a pipe cannot be read again.
    """
    chunks = selection.read_chunks(raw, names)
    if (
        selection.most_cells is None
        or raw.reopen is None
        or not all(Path(path).is_file() for path in raw.paths)
    ):
        return convert(chunks), None
    try:
        return convert(_limit_cells(chunks, raw, selection)), None
    except TooLarge as error:
        if not selection.may_sample:
            raise
        size = error.sample_rows
    del chunks
    sample, sampling = _load_sample(raw.reopen(), names, selection, size, labelled)
    return convert(iter([sample])), sampling


def _limit_cells(chunks: Iterator[Table], raw: RawTable, selection: Selection) -> Iterator[Table]:
    """Pass chunks on until the table proves too large. If its height is known, the first chunk shows that."""
    most, height = selection.most_cells, None if selection.where else raw.height
    assert most is not None
    rows = cells = 0
    for chunk in chunks:
        rows, cells = rows + len(chunk.lines), cells + _count_cells(chunk.frame)
        if cells * (height or rows) > most * rows:
            sample_rows = max(most * rows // (cells * SAMPLES_IN_BOUND), LEAST_SAMPLE)
            raise TooLarge(raw, selection, sample_rows)
        yield chunk


def _count_cells(frame: pl.DataFrame) -> int:
    most = LONG_CELL_BYTES * len(frame)
    # Polars' estimate is quick but may change, so it only picks the columns to measure.
    sizes = (_count_bytes(column) if 2 * column.estimated_size() > most else 0 for column in frame)
    cells = sum(size // BYTES_PER_CELL if size > most else len(frame) for size in sizes)
    return max(cells, LEAST_ROW_CELLS * len(frame))


def _count_bytes(cells: pl.Series) -> int:
    match cells.dtype:
        case pl.String():
            return int(cells.str.len_bytes().cast(pl.Int64).sum())
        case pl.Binary():
            return int(cells.bin.size().cast(pl.Int64).sum())
        case pl.List():
            return ITEM_BYTES * int(cells.list.len().cast(pl.Int64).sum())
    return 0


def _load_sample(
    raw: RawTable, names: Sequence[str], selection: Selection, size: int, labelled: Sequence[str]
) -> tuple[Table, Sampling]:
    def write(entry: NewEntry) -> None:
        sample, rows, added = _draw_sample(selection.read_chunks(raw, names), size, selection.seed, labelled)
        store_frame(entry, CELLS, number_columns(sample))
        entry.append(FACTS, json.dumps([rows, added, sample.notes]).encode())

    with open_entry([*identify_rows(raw, names, selection), selection.seed, size, labelled], write) as folder:
        frame = pl.read_parquet(folder / CELLS, glob=False)
        rows, added, notes = json.loads((folder / FACTS).read_bytes())
    sample = replace(name_columns(frame, raw, names), notes=notes)
    return sample, Sampling(rows, added, digest_files(raw.paths), folder.name)


def digest_files(paths: Sequence[str]) -> list[str]:
    return [digest_data(Path(path)) for path in paths]


def identify_rows(raw: RawTable, names: Sequence[str], selection: Selection) -> list[object]:
    """All that decides the selected cells, for a key of the cache."""
    types = selection.where and dict(selection.types)
    # The paths count, since the folders of a partitioned table hold columns.
    return [raw.paths, digest_files(raw.paths), names, raw.format.to_dict(), selection.where, types]


def number_columns(table: Table) -> pl.DataFrame:
    """Give a table's cells and lines as a frame to store. Numbers stand for the names, which may be any text."""
    numbers = {name: str(position) for position, name in enumerate(table.frame.columns)}
    return table.frame.rename(numbers).with_columns(table.lines.rename(LINES))


def name_columns(frame: pl.DataFrame, raw: RawTable, names: Sequence[str]) -> Table:
    """Undo `number_columns`."""
    cells = pl.DataFrame({name: frame[str(position)] for position, name in enumerate(names)})
    return Table(cells, raw.source, frame[LINES], raw.paths)


def store_frame(entry: NewEntry, name: str, frame: pl.DataFrame, row_group_size: int | None = None) -> None:
    content = io.BytesIO()
    frame.write_parquet(content, compression="lz4", row_group_size=row_group_size)
    entry.append(name, content.getbuffer())


def _draw_sample(
    chunks: Iterator[Table], size: int, seed: int, labelled: Sequence[str]
) -> tuple[Table, int, dict[str, list[int]]]:
    """Give the sample in file order, the number of all rows, and by column the lines added for rare labels."""
    lots, reservoir, rows = Lots(seed), _Reservoir(size), 0
    finders = {name: _FirstRows(name) for name in labelled}
    for chunk in chunks:
        rows += len(chunk.lines)
        reservoir.offer(chunk, lots.draw(len(chunk.lines)))
        for finder in finders.values():
            finder.offer(chunk)
    drawn = reservoir.shrink()
    added = {name: lacking for name, finder in finders.items() if (lacking := finder.find_lacking(drawn))}
    joined = Table.concat([drawn, *added.values()])
    sample = joined.take(np.unique(joined.lines.to_numpy(), return_index=True)[1])
    return (
        replace(sample, notes=chunk.notes),
        rows,
        {name: each.lines.to_list() for name, each in added.items()},
    )


class _Reservoir:
    """Keeps the `size` rows with the lowest lots."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._bar = 1.0
        self._tables: list[Table] = []
        self._lots: list[Array] = []

    def offer(self, chunk: Table, lots: Array) -> None:
        is_low = lots < self._bar
        self._tables.append(chunk.filter(pl.Series(is_low)))
        self._lots.append(lots[is_low])
        if sum(map(len, self._lots)) > 1.25 * self._size:
            self.shrink()

    def shrink(self) -> Table:
        lots = np.concatenate(self._lots)
        if len(lots) > self._size:
            self._bar = float(np.partition(lots, self._size)[self._size])
        is_low = lots < self._bar
        self._tables, self._lots = [Table.concat(self._tables).take(np.flatnonzero(is_low))], [lots[is_low]]
        return self._tables[0]


class _FirstRows:
    """Keeps the first row with each value of a column, unless it has too many values to hold labels."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._rows: Table | None = None
        self._has_labels = True

    def offer(self, chunk: Table) -> None:
        cells = chunk.frame[self._name]
        if not self._has_labels or cells.dtype.is_nested():
            return
        firsts = chunk.take(cells.arg_unique().to_numpy().astype(np.intp))
        if self._rows is not None:
            if not len((new := self._keep_absent(firsts, self._rows)).lines):
                return
            firsts = Table.concat([self._rows, new])
        self._has_labels = len(firsts.lines) <= MOST_LABELS
        self._rows = firsts if self._has_labels else None

    def find_lacking(self, sample: Table) -> Table | None:
        return self._rows and self._keep_absent(self._rows, sample)

    def _keep_absent(self, rows: Table, others: Table) -> Table:
        known = others.frame[self._name].unique().implode()
        return rows.filter(~rows.frame[self._name].is_in(known, nulls_equal=True))
