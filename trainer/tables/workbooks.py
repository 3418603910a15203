"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from layers.errors import InputError, listing, suggestion
from trainer.tables.header import HEAD_ROWS, count_named, find_header
from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table, chunk_rows, line_numbers


def open_workbook(path: Path, wanted: Collection[str], format: TableFormat) -> RawTable:
    try:
        book = fastexcel.read_excel(path)
        return _open_sheet(book, _choose_sheet(book, wanted, format, str(path)), wanted, str(path))
    except fastexcel.FastExcelError:
        fix = "save it again as a whole .xlsx file with no password"
        raise InputError("this is not a readable workbook", fix=fix, place=str(path)) from None


def _open_sheet(book: fastexcel.ExcelReader, sheet: str, wanted: Collection[str], source: str) -> RawTable:
    cells = _cells(book, sheet)
    if cells.is_empty():
        return RawTable(source, [], iter(()))
    start = find_header(cells.head(HEAD_ROWS).rows(), wanted)
    header = [cell or "" for cell in cells.row(start)]
    body = Table(cells[start + 1 :], source, line_numbers(range(start + 2, len(cells) + 1)))
    filled = body.frame.select(pl.any_horizontal(pl.all().str.strip_chars().fill_null("") != "")).to_series()
    stored = book.load_sheet(sheet, header_row=None, skip_rows=start + 1).selected_columns
    numbers = [column.index for column in stored if column.dtype == "float"]
    return RawTable(
        source, header, body.filter(filled).slices(chunk_rows(cells.width)), stored_numbers=numbers
    )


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


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    """Every cell from the sheet's first row on, as text."""
    texts = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(list(map(_unrounded, texts, numbers)))


def _unrounded(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo how fastexcel prints cells: numbers rounded to nine places, and days with a time."""
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return texts.zip_with(~rounded, numbers.cast(pl.String)).str.strip_suffix(" 00:00:00")
