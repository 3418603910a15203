"""Reading a table whose rows make sense only in whole groups, such as series, some groups at a time."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from trainer.data.cache import NewEntry, open_entry
from trainer.data.rows import Sampling
from trainer.data.table import Table
from trainer.readers.tables import progress
from trainer.readers.tables.reader import TableReader
from trainer.readers.tables.reading import gather_runs
from trainer.readers.tables.sampling import (
    FACTS,
    LINES,
    HeldRows,
    Lots,
    Selection,
    TooLarge,
    digest_files,
    identify_rows,
    name_columns,
    number_columns,
    store_frame,
)

KEY, ROWS = "key", "rows"
GROUPS = "groups.parquet"
BLOCK_ROWS = 8192
"""The fewest rows that are read of a stored run to get at one group."""
LEAST_GROUPS = 8
"""A sample has at least so many groups, however long they are."""


@dataclass(frozen=True)
class GroupReader(TableReader):
    """Reads the `held` rows of a table. Without any it reads all, or raises `TooLarge` and draws no sample."""

    held: HeldRows | None = None

    def _select(self, *, is_training: bool, may_sample: bool) -> Selection:
        if self.held is not None:
            return Selection(held=self.held)
        return replace(super()._select(is_training=is_training, may_sample=may_sample), may_sample=False)


class GroupedTable:
    """A table that is too large for memory, as unconverted cells in the cache from which any groups can be taken.

    It is stored in runs of rows, each sorted by group. So groups with neighbouring keys are read in a few blocks.
    """

    def __init__(
        self,
        large: TooLarge,
        ids: Sequence[str],
        ignore: Collection[str],
        find_keys: Callable[[HeldRows], pl.Series],
    ) -> None:
        """`find_keys` gives each row's group as a text, from the cells of the columns `ids`."""
        self._raw, self._selection, self._find_keys = large.raw, large.selection, find_keys
        self._names = [name for name in self._raw.header if name not in ignore]
        self._key = [*identify_rows(self._raw, self._names, self._selection), ids]
        self.sample_rows = large.sample_rows
        with open_entry(self._key, self._write) as folder:
            self.sizes = pl.read_parquet(folder / GROUPS, glob=False)
            """The `KEY` of each group and its number of `ROWS`, in the order of the keys."""
            self.notes: list[str] = json.loads((folder / FACTS).read_bytes())
        self.sampling = Sampling(int(self.sizes[ROWS].sum()), {}, digest_files(self._raw.paths), folder.name)

    def _write(self, entry: NewEntry) -> None:
        sizes = pl.DataFrame(schema={KEY: pl.String, ROWS: pl.Int64})
        notes: list[str] = []
        with progress.track_reading(self._raw.source):
            assert self._raw.reopen is not None
            chunks = self._selection.read_chunks(self._raw.reopen(), self._names)
            for number, run in enumerate(map(Table.concat, gather_runs(chunks))):
                keys = self._find_keys(HeldRows(self._raw, run)).rename(KEY)
                frame = number_columns(run).with_columns(keys).sort(KEY)
                store_frame(entry, f"run-{number}.parquet", frame, BLOCK_ROWS)
                sizes = add_sizes([sizes, count_rows(keys)])
                notes += run.notes
        store_frame(entry, GROUPS, sizes)
        entry.append(FACTS, json.dumps(notes).encode())

    def draw_keys(self) -> pl.Series:
        """The groups of the table's sample."""
        return draw_groups(self.sizes, self.sample_rows, self._selection.seed)

    def take(self, keys: pl.Series) -> HeldRows:
        """Read the cells of some groups, in the order of the file."""
        # The range lets polars skip blocks by their statistics.
        is_wanted = pl.col(KEY).is_between(pl.lit(keys.min()), pl.lit(keys.max())) & pl.col(KEY).is_in(
            keys.implode()
        )
        with open_entry(self._key, self._write) as folder:
            runs = sorted(folder.glob("run-*"))
            frame = pl.scan_parquet(runs, glob=False).filter(is_wanted).drop(KEY).collect(engine="streaming")
        cells = name_columns(frame.sort(LINES), self._raw, self._names)
        return HeldRows(self._raw, replace(cells, notes=self.notes))


def count_rows(keys: pl.Series) -> pl.DataFrame:
    """Give the sizes of the groups, from the key of each row."""
    return keys.rename(KEY).value_counts(name=ROWS).cast({ROWS: pl.Int64})


def add_sizes(sizes: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(sizes).group_by(KEY).sum().sort(KEY)


def draw_groups(sizes: pl.DataFrame, most_rows: int, seed: int) -> pl.Series:
    """Draw the keys of groups at random, until they have about `most_rows`. Stored runs rely on the same draw."""
    shuffled = sizes[np.argsort(Lots(seed).draw(len(sizes)), kind="stable")]
    return shuffled[KEY].head(max(int((shuffled[ROWS].cum_sum() <= most_rows).sum()), LEAST_GROUPS))


def cut_groups(sizes: pl.DataFrame, rows: int) -> Iterator[pl.Series]:
    """Cut the keys into runs whose groups have about so many `rows`."""
    numbers = (sizes[ROWS].cum_sum() - sizes[ROWS]) // rows
    for part in sizes.with_columns(part=numbers).partition_by("part"):
        yield part[KEY]
