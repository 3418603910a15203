"""Opening a table of any format as named columns of trimmed text, with only its data rows."""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from layers.errors import InputError, listing
from trainer.tables.delimited import open_delimited
from trainer.tables.frames import open_frame, open_parquet
from trainer.tables.header import MissingColumns, name_columns
from trainer.tables.json_lines import open_json_lines
from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table
from trainer.tables.workbooks import open_workbook

TEXT_OPENERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), open_delimited),
    **dict.fromkeys((".jsonl", ".ndjson"), open_json_lines),
}
OPENERS = {
    **TEXT_OPENERS,
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_workbook),
    **{f"{suffix}.gz": opener for suffix, opener in TEXT_OPENERS.items()},
}
"""By how the lower-case name of a table file ends. Some have two parts, such as `.csv.gz`."""

TOTALS = r"(?i)^((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|合计|合計|итого):?$"
PADDING = "\0 \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff"


def open_table(
    source: Path | pl.DataFrame, wanted: Collection[str], optional: Collection[str], format: TableFormat
) -> RawTable:
    """Open a table that has the `wanted` columns. Its header and its chunks use their spelling."""
    with _unreadable_as_mistake(str(source) if isinstance(source, Path) else "frame"):
        raw = _open(source, wanted, format)
    if not raw.header:
        raise InputError("the table is empty", fix="give it a header and some rows", place=raw.source)
    names = name_columns(raw.header, wanted, raw.source)
    if missing := [name for name in wanted if name not in names and name not in optional]:
        raise MissingColumns(missing, names, raw.source)
    return replace(raw, header=names, chunks=_data_rows(raw, names, format))


def _open(source: Path | pl.DataFrame, wanted: Collection[str], format: TableFormat) -> RawTable:
    if isinstance(source, pl.DataFrame):
        return open_frame(source.lazy(), "frame")
    source.open("rb").close()  # so that every format reports an absent or forbidden file alike
    for suffix, opener in OPENERS.items():
        if source.name.lower().endswith(suffix):
            return opener(source, wanted, format)
    fix = f"end its name in one of {listing(OPENERS)}"
    raise InputError("this is not a known kind of table", fix=fix, place=str(source))


@contextmanager
def _unreadable_as_mistake(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        fix = "check the path, and that the file is whole and in the format that its name says"
        raise InputError(f"cannot be read: {reason}", fix=fix, place=source) from None


def _data_rows(raw: RawTable, names: list[str], format: TableFormat) -> Iterator[Table]:
    with _unreadable_as_mistake(raw.source):
        chunks = (_tidied(chunk, names, format) for chunk in raw.chunks)
        chunks = (chunk for chunk in chunks if len(chunk.lines))
        latest = next(chunks, None)
        if latest is None:
            raise InputError("the table has no rows", fix="add some below the header", place=raw.source)
        for chunk in chunks:
            yield latest
            latest = chunk
    _refuse_totals(latest)
    yield latest


def _tidied(chunk: Table, names: list[str], format: TableFormat) -> Table:
    frame = chunk.frame.clone()
    frame.columns = names
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars(PADDING).replace("", None))
    chunk = replace(chunk, frame=frame)
    return chunk.filter(~_first_cells(frame).is_in(format.skip_rows)) if format.skip_rows else chunk


def _first_cells(frame: pl.DataFrame) -> pl.Series:
    """The first filled cell of each row."""
    blank = pl.repeat("", pl.len())
    return frame.select(pl.coalesce(pl.col(pl.String), blank)).to_series()


def _refuse_totals(chunk: Table) -> None:
    """A closing row of totals is made of valid numbers, so nothing later would notice it."""
    labels = _first_cells(chunk.frame)
    if len(labels) > 1 and labels.tail(1).str.contains(TOTALS).all() and (labels == labels[-1]).sum() == 1:
        raise InputError(
            f"the last row starts with `{labels[-1]}`, so it seems to sum up the others",
            fix=f"add `{labels[-1]}` to `data.format.skip_rows`; if it is data, move it up",
            place=chunk.place(-1),
        )
