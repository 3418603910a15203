"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl

from layers.errors import InputError, listing, suggestion
from trainer.tables.header import HEAD_ROWS, count_named, find_header
from trainer.tables.options import TableFormat
from trainer.tables.table import Table, chunk_rows, line_numbers
from trainer.tables.table_file import RowBlock, TableFile, columns_at, trimmed

MIDNIGHT = " 00:00:00"
"""What fastexcel prints after a day."""


def open_workbook(path: Path, wanted: Collection[str], format: TableFormat) -> TableFile:
    try:
        book = fastexcel.read_excel(path)
        return _open_sheet(book, _choose_sheet(book, wanted, format, str(path)), wanted, str(path))
    except fastexcel.FastExcelError:
        fix = "save it again as a whole .xlsx file with no password"
        raise InputError("this is not a readable workbook", fix=fix, place=str(path)) from None


def _open_sheet(book: fastexcel.ExcelReader, sheet: str, wanted: Collection[str], source: str) -> TableFile:
    def load(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        """With a dtype given, an error such as `#NAME?` is null. Inferring one would fail on it."""
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    texts = load("string")
    if texts.is_empty():
        return TableFile.empty(source)
    start = find_header(texts.head(HEAD_ROWS).rows(), wanted)
    header = [(cell or "").removesuffix(MIDNIGHT) for cell in texts.row(start)]
    texts, numbers, truths = (
        cells[start + 1 :] for cells in (trimmed(texts), load("float"), load("boolean"))
    )
    stored = list(map(_stored_numbers, texts, numbers, truths))
    body = pl.DataFrame(list(map(_typed, texts, stored)))
    lines = line_numbers(range(start + 2, start + 2 + len(body)))
    blocks = (
        RowBlock(chunk.lines, partial(columns_at, chunk.frame), may_be_spacer=True)
        for chunk in Table(body, source, lines).slices(chunk_rows(body.width))
    )
    positions = [position for position, column in enumerate(stored) if (column % 1 != 0).any()]
    return TableFile(source, header, body.dtypes, blocks, stored_numbers=positions)


def _choose_sheet(
    book: fastexcel.ExcelReader, wanted: Collection[str], format: TableFormat, place: str
) -> str:
    sheets = book.sheet_names
    if len(sheets) == 1 or format.sheet in sheets:
        return format.sheet if format.sheet in sheets else sheets[0]
    if format.sheet is not None:
        problem = f"`data.format.sheet` is `{format.sheet}`, but the sheets are {listing(sheets)}"
        raise InputError(problem, fix=suggestion(format.sheet, sheets), place=place)
    named = {}
    for sheet in sheets:
        head = book.load_sheet(sheet, header_row=None, n_rows=HEAD_ROWS, dtypes="string").to_polars()
        named[sheet] = max((count_named(row, wanted) for row in head.rows()), default=-1)
    best = [sheet for sheet in sheets if named[sheet] == max(named.values())]
    if len(best) > 1 and named[best[0]] > 0:
        problem = f"the table could be on any of the sheets {listing(best)}"
        raise InputError(problem, fix="name one in `data.format.sheet`", place=place)
    return best[0]


def _stored_numbers(texts: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """The cells that are numbers, and not text that looks like one. Text alone has no truth value."""
    is_number = truths.is_not_null() & texts.cast(pl.Float64, strict=False).is_not_null()
    return pl.select(pl.when(is_number).then(numbers)).to_series()


def _typed(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column as numbers or as moments if all its cells are, and otherwise as text."""
    if not texts.count():
        return pl.Series(texts.name, [None] * len(texts))
    if numbers.count() == texts.count():
        wholes = numbers.cast(pl.Int64, strict=False)
        return wholes if wholes.eq_missing(numbers).all() else numbers
    moments = texts.str.to_datetime("%F %T%.f", time_unit="us", strict=False)
    if moments.count() == texts.count():
        return moments
    # fastexcel prints nine places.
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return texts.zip_with(~rounded, numbers.cast(pl.String)).str.strip_suffix(MIDNIGHT)
