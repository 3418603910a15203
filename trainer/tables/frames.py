"""Tables whose columns have dtypes: Parquet files and frames in memory."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table, chunk_rows, line_numbers

SLICE_CHUNKS = 32
"""Chunks fetched together, because each fetch from a Parquet file decodes a whole row group."""


def open_parquet(path: Path, wanted: Collection[str], format: TableFormat) -> RawTable:
    return open_frame(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False), str(path))


def open_frame(frame: pl.LazyFrame, source: str) -> RawTable:
    schema = frame.collect_schema()
    numbers = [position for position, dtype in enumerate(schema.dtypes()) if dtype.is_numeric()]
    return RawTable(source, schema.names(), _chunks(frame, source), stored_numbers=numbers)


def _chunks(frame: pl.LazyFrame, source: str) -> Iterator[Table]:
    rows = chunk_rows(len(frame.collect_schema()))
    for start in range(0, frame.select(pl.len()).collect().item(), rows * SLICE_CHUNKS):
        part = frame.slice(start, rows * SLICE_CHUNKS).collect()
        for chunk in Table(part, source, line_numbers(range(start + 1, start + len(part) + 1))).slices(rows):
            yield Table(pl.DataFrame(list(map(_as_text, chunk.frame))), source, chunk.lines)


def _as_text(values: pl.Series) -> pl.Series:
    """Print values so that they read back exactly. From here on, every format takes the same path."""
    match values.dtype:
        case pl.List(inner=inner) | pl.Array(inner=inner) if not inner.is_nested():
            return values.cast(pl.List(pl.String))
        case pl.Datetime(time_zone=zone):
            moments = values.dt.convert_time_zone("UTC") if zone else values
            return moments.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
        case pl.Duration():
            return values.dt.total_seconds(fractional=True).cast(pl.String)
        case pl.List() | pl.Array() | pl.Struct() | pl.Binary() | pl.Object():
            return pl.Series(values.name, [v if v is None else str(v) for v in values.to_list()], pl.String)
    return (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String)
