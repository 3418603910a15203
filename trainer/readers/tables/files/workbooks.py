"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl

from layers.errors import InputError, listing, suggestion
from trainer.config.table_format import TableFormat
from trainer.data.table import Table, as_line_numbers, choose_chunk_rows
from trainer.readers.tables.files.footnotes import drop_footnotes
from trainer.readers.tables.files.header import HEAD_ROWS, count_named, find_header
from trainer.readers.tables.files.headerless import GivenColumns
from trainer.readers.tables.files.table_file import (
    RowBlock,
    TableFile,
    choose_padding,
    mark_last,
    select_columns,
    trim_cells,
)

MIDNIGHT = " 00:00:00"
"""The time that fastexcel prints after a date that has none."""
DAY_ZERO = r"^(1899-12|190[04]-\d\d)-\d\d \d\d:"
"""Matches a time of day or a duration as fastexcel prints it: a date near Excel's epoch, 1899 or 1904."""
LONGEST_DURATION = timedelta(days=366)


def open_workbook(
    path: Path, wanted: Collection[str], format: TableFormat, given: GivenColumns | None = None
) -> TableFile:
    try:
        book = fastexcel.read_excel(path)
        sheet = _choose_sheet(book, wanted, format, given, str(path))
        return _open_sheet(book, sheet, wanted, format, given, str(path))
    except fastexcel.FastExcelError:
        fix = "save it again as a whole .xlsx file with no password"
        raise InputError("this is not a readable workbook", fix=fix, place=str(path)) from None


def _open_sheet(
    book: fastexcel.ExcelReader,
    sheet: str,
    wanted: Collection[str],
    format: TableFormat,
    given: GivenColumns | None,
    source: str,
) -> TableFile:
    def load(dtype: Literal["string", "float", "boolean", "duration"]) -> pl.DataFrame:
        """Load the sheet as one dtype, so that an error such as `#NAME?` is null.

        Inferring a dtype would fail on it.
        """
        return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()

    texts = load("string")
    if texts.is_empty():
        return TableFile.empty(source)
    head, notes = texts.head(HEAD_ROWS).rows(), []
    if given and given.find_own_header(head) is None:
        header = given.require_layout(head, source)
        notes = given.describe_omission(header, source)
        start = next((index for index, row in enumerate(head) if any(row)), 0)
        _check_width(trim_cells(texts), len(header), source)
    else:
        start = find_header(head, () if given else wanted) + 1
        header = [(cell or "").removesuffix(MIDNIGHT) for cell in head[start - 1]]
    texts = trim_cells(texts, padding := choose_padding(format))[start:, : len(header)]
    whole = RowBlock(
        as_line_numbers(range(start + 1, start + 1 + len(texts))),
        partial(select_columns, texts, padding=padding),
    )
    if format.footnotes == "skip":
        whole = drop_footnotes(whole, texts.width, pl.repeat(True, len(texts), eager=True))
    rows = slice(start, start + len(whole.lines))
    texts = texts.head(len(whole.lines))
    if not format.times_as_dates and any(texts.select(pl.all().str.contains(DAY_ZERO).any()).row(0)):
        texts = pl.DataFrame(list(map(_write_times, texts, load("duration")[rows])))
    stored = list(map(_keep_stored_numbers, texts, load("float")[rows], load("boolean")[rows]))
    body = pl.DataFrame(list(map(_type_column, texts, stored)))
    blocks = (
        RowBlock(
            chunk.lines,
            partial(select_columns, chunk.frame, padding=padding),
            footnote_rows=whole.footnote_rows if is_last else 0,
            may_be_spacer=True,
        )
        for chunk, is_last in mark_last(
            Table(body, source, whole.lines).slices(choose_chunk_rows(body.width))
        )
    )
    positions = [position for position, column in enumerate(stored) if (column % 1 != 0).any()]
    return TableFile(source, header[: body.width], body.dtypes, blocks, stored_numbers=positions, notes=notes)


def _check_width(texts: pl.DataFrame, width: int, source: str) -> None:
    """Reject a sheet with no header that has a filled cell beyond its `width` named columns."""
    if rows := [column.is_not_null().arg_true()[0] for column in texts[:, width:] if column.count()]:
        raise InputError(
            f"this row has a cell beyond the {width} columns of the others",
            fix="remove it, or name its column in `data.format.columns`",
            place=f"{source}:{min(rows) + 1}",
        )


def _write_times(texts: pl.Series, since_day_zero: pl.Series) -> pl.Series:
    """Write a column's times and durations as a CSV file would, such as `07:37:11` and `36:00:00`.

    A workbook stores them like dates, as the time since its epoch (day zero). A column that also holds real dates is
    left alone, since day zero is then a placeholder date.
    """
    if not since_day_zero.count() or (since_day_zero >= LONGEST_DURATION).any():
        return texts
    length = pl.first().abs()
    clock = pl.format(
        "{}{}{}",
        pl.when(pl.first() < timedelta(0)).then(pl.lit("-")).otherwise(pl.lit("")),
        length.dt.total_hours().cast(pl.String).str.zfill(2),
        (pl.datetime(1970, 1, 1) + length).dt.to_string(":%M:%S%.f"),
    )
    return since_day_zero.to_frame().select(clock).to_series().fill_null(texts).alias(texts.name)


def _choose_sheet(
    book: fastexcel.ExcelReader,
    wanted: Collection[str],
    format: TableFormat,
    given: GivenColumns | None,
    place: str,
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
        rows = head.rows()
        if given and rows:
            named[sheet] = int(
                given.find_own_header(rows) is not None or given.fit_layout(rows)[0] is not None
            )
        else:
            named[sheet] = max((count_named(row, wanted) for row in rows), default=-1)
    best = [sheet for sheet in sheets if named[sheet] == max(named.values())]
    if len(best) > 1 and named[best[0]] > 0:
        problem = f"the table could be on any of the sheets {listing(best)}"
        raise InputError(problem, fix="name one in `data.format.sheet`", place=place)
    return best[0]


def _keep_stored_numbers(texts: pl.Series, numbers: pl.Series, truths: pl.Series) -> pl.Series:
    """Keep the cells that the sheet stores as numbers, and make text that only looks like a number null.

    `truths` is the column loaded as booleans, in which text is null.
    """
    is_number = truths.is_not_null() & texts.cast(pl.Float64, strict=False).is_not_null()
    return pl.select(pl.when(is_number).then(numbers)).to_series()


def _type_column(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Return a column as numbers or as datetimes if all its filled cells are such, and as text if not."""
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
