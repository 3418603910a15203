"""Tables whose columns have dtypes: Parquet files and frames in memory."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import polars as pl

from trainer.config.table_format import TableFormat
from trainer.data.table import as_line_numbers, choose_chunk_rows
from trainer.readers.tables import progress
from trainer.readers.tables.cells.columns import stringify
from trainer.readers.tables.files.header import Flattening
from trainer.readers.tables.files.table_file import RowBlock, TableFile, choose_padding, trim_cells

FETCH_CHUNKS = 8
"""How many chunks are fetched at once, because each fetch from a Parquet file decodes a whole row group."""
PERIOD_UNITS = {"Y": "y", "A": "y", "Q": "q", "M": "mo", "D": "d", "h": "h", "min": "m", "s": "s"}
"""Polars' name for each frequency of pandas' periods, which count from 1970."""


@dataclass(frozen=True)
class TypedColumn:
    values: pl.Expr
    dtype: pl.DataType

    def get_fields(self) -> dict[str, "TypedColumn"] | None:
        """The columns nested in a column of records, by name; None for any other column."""
        stored = self._unwrap_extension()
        if not isinstance(stored.dtype, pl.Struct):
            return None
        return {
            name: TypedColumn(stored.values.struct[index], dtype)
            for index, (name, dtype) in enumerate(pl.Schema(stored.dtype.to_schema()).items())
        }

    def to_plain(self) -> pl.Expr:
        """The column's values in a dtype that conversion can read, which is text if nothing else suits."""
        values = self.values
        match self.dtype:
            case pl.BaseExtension():
                return (
                    self._unwrap_extension().to_plain()
                    if (starts := self._read_period_starts()) is None
                    else starts
                )
            case pl.List(inner=inner) | pl.Array(inner=inner) if not inner.is_nested():
                return values.cast(pl.List(inner if inner.is_numeric() else pl.String))
            case pl.Datetime(time_unit=unit):
                return values.to_physical().cast(pl.Datetime(unit))  # in UTC, whatever the zone
            case pl.Categorical() | pl.Enum():
                return values.cast(pl.String)
            case dtype if dtype.is_nested() or dtype == pl.Object:
                return values.map_batches(stringify, pl.String, is_elementwise=True)
        return values.fill_nan(None) if self.dtype.is_float() else values

    def _unwrap_extension(self) -> "TypedColumn":
        if isinstance(self.dtype, pl.BaseExtension):
            return TypedColumn(self.values.ext.storage(), cast(pl.DataType, self.dtype.ext_storage()))
        return self

    def _read_period_starts(self) -> pl.Expr | None:
        if not isinstance(self.dtype, pl.BaseExtension) or self.dtype.ext_name() != "pandas.period":
            return None
        frequency = json.loads(self.dtype.ext_metadata() or "{}").get("freq", "")
        if unit := PERIOD_UNITS.get(frequency.removesuffix("-DEC")):
            return pl.datetime(1970, 1, 1).dt.offset_by(
                self._unwrap_extension().values.cast(pl.String) + unit
            )
        return None


def open_parquet(path: Path, wanted: Collection[str], format: TableFormat) -> TableFile:
    # Without this, polars panics at a zone such as +05:30, even in a column that is never read.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    return open_frame(frame, str(path), wanted, format)


def open_frame(
    frame: pl.LazyFrame,
    source: str,
    wanted: Collection[str],
    format: TableFormat,
    lines: pl.Series | None = None,
) -> TableFile:
    """Open a frame as a table. Its rows count from 1, unless `lines` tells where each stands in a file."""
    outer = {
        name: TypedColumn(pl.nth(position), dtype)
        for position, (name, dtype) in enumerate(frame.collect_schema().items())
    }
    named = list(Flattening(wanted, format.flatten).flatten_record(outer, TypedColumn.get_fields))
    columns = [column.to_plain().alias(str(position)) for position, (_, column) in enumerate(named)]
    dtypes, height = frame.select(columns).collect_schema().dtypes(), frame.select(pl.len()).collect().item()
    return TableFile(
        source,
        [name for name, _ in named],
        dtypes,
        _read_blocks(frame, height, columns, lines, choose_padding(format)),
        height=height,
        stored_numbers=[
            position for position, dtype in enumerate(dtypes) if dtype.is_float() or dtype.is_decimal()
        ],
        zones={
            position: column.dtype.time_zone
            for position, (_, column) in enumerate(named)
            if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone
        },
    )


def _read_blocks(
    frame: pl.LazyFrame, height: int, columns: Sequence[pl.Expr], lines: pl.Series | None, padding: str
) -> Iterator[RowBlock]:
    rows = choose_chunk_rows(len(columns))

    @lru_cache(maxsize=2)
    def fetch(start: int, positions: tuple[int, ...]) -> pl.DataFrame:
        return frame.slice(start, rows * FETCH_CHUNKS).select(columns[index] for index in positions).collect()

    def read(start: int, positions: Sequence[int]) -> pl.DataFrame:
        offset = start % (rows * FETCH_CHUNKS)
        return trim_cells(fetch(start - offset, tuple(positions)).slice(offset, rows), padding)

    for start in range(0, height, rows):
        progress.advance(start / height)
        counted = as_line_numbers(range(start + 1, min(start + rows, height) + 1))
        yield RowBlock(counted if lines is None else lines.slice(start, rows), partial(read, start))
