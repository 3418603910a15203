"""Writing tables: CSV that is safe to open in a spreadsheet, Parquet and JSON Lines."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import polars as pl

from layers.errors import InputError, listing
from trainer.storage import atomic

SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet", ".jsonl", ".ndjson")
FORMULA_START = r"^[=+\-@\t\r]"
SIGNED_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def require_table_suffix(path: Path, *others: str) -> None:
    """Raise `InputError` unless the path ends in the suffix of a table, or in one of the `others`."""
    if path.suffix.lower() not in (known := (*SUFFIXES, *others)):
        raise InputError(
            f"cannot tell what format to write {path} in", fix=f"end its name with one of {listing(known)}"
        )


def write_table(
    path: Path,
    chunks: Iterable[pl.DataFrame],
    *,
    durable: bool = True,
    joiners: Mapping[str, str] | None = None,
) -> int:
    """Write a table atomically, chunk by chunk, and give the number of cells that were escaped.

    In a CSV or TSV file, a cell that a spreadsheet would run as a formula is escaped with an apostrophe. The
    items of a list are joined by their column's entry in `joiners`, or else by spaces. A list of records is JSON.
    """
    suffix, guarded = path.suffix.lower(), 0
    with atomic.replacing(path, durable=durable) as file:
        if suffix == ".parquet":
            _write_parquet(file, chunks)
            return 0
        for index, chunk in enumerate(chunks):
            if suffix in SEPARATORS:
                safe, changed = _make_spreadsheet_safe(chunk, joiners or {}, count_header=index == 0)
                file.write(safe.write_csv(separator=SEPARATORS[suffix], include_header=index == 0).encode())
                guarded += changed
            else:
                file.write(chunk.write_ndjson().encode())
    return guarded


def _write_parquet(file: BinaryIO, chunks: Iterable[pl.DataFrame]) -> None:
    """Write each chunk as a row group. Polars cannot append, and its streaming writer falls gigabytes behind."""
    from pyarrow.parquet import ParquetWriter

    with ExitStack() as stack:
        writer = None
        for chunk in chunks:
            table = chunk.to_arrow()
            if writer is None:
                # Predicted numbers seldom repeat, and a writer holds the statistics of every column of every group.
                others = [name for name, dtype in chunk.schema.items() if not dtype.is_float()]
                options = {"compression": "zstd", "use_dictionary": others, "write_statistics": others}
                writer = stack.enter_context(ParquetWriter(file, table.schema, **options))
            writer.write_table(table)
            del chunk, table  # before the next is made


def _guard(text: pl.Series) -> tuple[pl.Series, int]:
    """Put an apostrophe before each text that a spreadsheet would run as a formula, and count those texts."""
    is_formula = text.str.contains(FORMULA_START) & ~text.str.contains(SIGNED_NUMBER)
    guarded = ("'" + text).zip_with(is_formula.fill_null(False), text)
    return guarded.rename(text.name), int(is_formula.sum())


def _make_spreadsheet_safe(
    frame: pl.DataFrame, joiners: Mapping[str, str], count_header: bool
) -> tuple[pl.DataFrame, int]:
    """Make a frame fit for CSV: join its lists, and put an apostrophe before formulas. Also give how many got one."""
    header, changed = _guard(pl.Series(frame.columns))
    if not count_header:
        changed = 0
    columns = []
    for name, column in zip(header, frame, strict=True):
        is_text = column.dtype in (pl.String, pl.List(pl.String))
        if column.dtype == pl.List(pl.Datetime):  # with no space inside a moment
            column = column.list.eval(pl.element().dt.to_string("%FT%T%.f").str.strip_suffix("T00:00:00"))
        if isinstance(column.dtype, pl.Datetime):
            column = column.dt.to_string("%F %T%.f%:z" if column.dtype.time_zone else "%F %T%.f")
        if isinstance(column.dtype, pl.List) and isinstance(column.dtype.inner, pl.Struct):
            column = "[" + column.list.eval(pl.element().struct.json_encode()).list.join(",") + "]"
        if isinstance(column.dtype, pl.List):
            column = column.cast(pl.List(pl.String)).list.join(joiners.get(column.name, " "))
        if is_text:
            column, count = _guard(column)
            changed += count
        columns.append(column.rename(name))
    return pl.DataFrame(columns), changed
