"""CSV, TSV and their kin.

Polars parses the cells, a block at a time. It tells neither where a row starts nor how many cells it had,
so those are counted from the bytes, and a block whose quotes it would misread is left to Python's `csv`.
"""

import io
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.table import as_line_numbers, choose_chunk_rows
from trainer.readers.tables.files.dialects import (
    Dialect,
    Record,
    UnclosedQuote,
    find_dialect,
    find_headerless_dialect,
)
from trainer.readers.tables.files.footnotes import drop_footnotes
from trainer.readers.tables.files.headerless import GivenColumns
from trainer.readers.tables.files.table_file import (
    RowBlock,
    TableFile,
    choose_padding,
    mark_last,
    select_columns,
    trim_cells,
)
from trainer.readers.tables.files.text_files import TextFile
from trainer.readers.tables.files.uneven_rows import SplitRows, UnevenRows

CELL_CHARACTERS = 8
"""The typical length of a cell, used to choose the size of a block."""
MAX_BLOCK_CHARACTERS = 32 << 20
LINE_FEED = ord("\n")


@dataclass(frozen=True)
class LeadingRows:
    """The whole rows at the start of some text."""

    starts: NDArray[np.intp]
    """The line on which each row starts, counting from 0."""
    widths: NDArray[np.intp]
    """How many cells each row has. Empty cells beyond the header's width do not count."""
    read: Callable[[Sequence[int]], pl.DataFrame]
    line_count: int
    rest: str
    """The text after the last whole row: the start of a row whose quoted cell is still open."""


def open_delimited(
    path: Path, wanted: Collection[str], format: TableFormat, given: GivenColumns | None = None
) -> TableFile:
    file = TextFile.open(path, format.encoding)
    try:
        dialect, header = (
            find_headerless_dialect(file, given, format) if given else find_dialect(file, wanted, format)
        )
    except UnclosedQuote as error:
        raise _make_quote_error(f"{path}:{error.line + 1}") from None
    if not header:
        return TableFile.empty(str(path))
    splits = _split_file(file, dialect, header, format)
    blocks = UnevenRows(header.cells, str(path), format).even_out(splits)
    dtypes = [pl.String()] * len(header.cells)
    omission = given.describe_omission(header.cells, str(path)) if given and not header.next_line else []
    return TableFile(str(path), header.cells, dtypes, blocks, dialect.separator, notes=file.notes + omission)


def _split_file(file: TextFile, dialect: Dialect, header: Record, format: TableFormat) -> Iterator[SplitRows]:
    width = len(header.cells)
    size = min(choose_chunk_rows(width) * width * CELL_CHARACTERS, MAX_BLOCK_CHARACTERS)
    line, rest, padding = header.next_line + 1, "", choose_padding(format)
    for block, is_last in mark_last(_skip_lines(file.read_blocks(size), header.next_line)):
        ends_line = block.endswith("\n")
        text = rest + block if ends_line else f"{rest}{block}\n"
        try:
            split = _split_with_polars(text, dialect, width, padding) or _split_with_csv(
                text, dialect, width, padding
            )
        except UnclosedQuote as error:
            raise _make_quote_error(f"{file.path}:{line + error.line}") from None
        if split.rest and is_last:
            raise _make_quote_error(f"{file.path}:{line + split.line_count}")
        if len(split.starts):
            spacers = _may_be_spacers(text, split.starts) if width == 1 else True
            rows = RowBlock(as_line_numbers(split.starts + line), split.read, may_be_spacer=spacers)
            widths = pl.Series(split.widths)
            if is_last and format.footnotes == "skip":
                rows = drop_footnotes(rows, width, widths == width)
            yield SplitRows(rows, widths[: len(rows.lines)], ends_line or rows.footnote_rows > 0)
        line, rest = line + split.line_count, split.rest


def _skip_lines(blocks: Iterator[str], count: int) -> Iterator[str]:
    for block in blocks:
        *dropped, rest = block.split("\n", count) if count else [block]
        count -= len(dropped)
        if rest and not count:
            yield rest


def _may_be_spacers(text: str, starts: NDArray[np.intp]) -> pl.Series:
    """Mark the rows of a one-column file that, if empty, may be just blank lines.

    That is every row but `""`, which is how programs write a missing value.
    """
    return pl.Series(text.split("\n")).gather(starts) != '""'


def _split_with_polars(text: str, dialect: Dialect, width: int, padding: str) -> LeadingRows | None:
    """Split text into rows quickly, or return None if polars might misread it.

    Every quote must open or close a cell, or be doubled inside one.
    """
    if not dialect.separator.isascii() or (
        dialect.separator == " " and ("  " in text or "\n " in f"\n{text}")
    ):
        return None
    data = text.encode()
    codes = np.frombuffer(data, np.uint8)
    is_separator = codes == ord(dialect.separator)
    line_ends = np.flatnonzero(codes == LINE_FEED)
    last_lines = np.arange(len(line_ends))  # of each row
    quoted = bool(dialect.quote) and dialect.quote in text
    if quoted:
        quotes = np.flatnonzero(codes == ord(dialect.quote))
        neighbours = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        if not np.isin(neighbours, [ord(dialect.separator), ord(dialect.quote), LINE_FEED]).all():
            return None
        stretches = np.diff(quotes, prepend=0, append=len(codes))
        outside = np.repeat(np.arange(len(stretches)) % 2 == 0, stretches)
        is_separator &= outside
        last_lines = last_lines[outside[line_ends]]
    if not len(last_lines):
        return None
    ends = line_ends[last_lines] + 1
    separators = np.add.reduceat(is_separator[: ends[-1]], np.r_[0, ends[:-1]], dtype=np.uint32)
    widest = max(int(separators.max()) + 1, width)
    if widest > 2 * width + 8:  # polars would make every row that wide
        return None
    names = [str(position) for position in range(widest)]
    content = b"%b\n%b" % (dialect.separator.join(names).encode(), data[: ends[-1]])
    padding = "".join(
        mark for mark in padding if mark in text and (quoted or mark not in ("\n", dialect.separator))
    )

    def read(positions: Sequence[int]) -> pl.DataFrame:
        cells = pl.read_csv(
            content,
            columns=positions,
            separator=dialect.separator,
            quote_char=dialect.quote if quoted else None,
            schema=dict.fromkeys(names, pl.String),
        )
        return trim_cells(cells, padding) if padding or quoted else cells

    widths = separators.astype(np.intp) + 1
    if widest > width:
        overflows = (
            trim_cells(read(range(width, widest)))
            .select(pl.any_horizontal(pl.all().is_not_null()))
            .to_series()
        )
        widths = np.where(overflows, widths, np.minimum(widths, width))
    return LeadingRows(
        np.r_[0, last_lines[:-1] + 1], widths, read, last_lines[-1] + 1, data[ends[-1] :].decode()
    )


def _split_with_csv(text: str, dialect: Dialect, width: int, padding: str) -> LeadingRows:
    lines = io.StringIO(text).readlines()
    records: list[Record] = []
    try:
        records.extend(dialect.split_records(lines))
    except UnclosedQuote as error:
        if not error.at_end:
            raise
    line_count = records[-1].next_line if records else 0
    rows = [record.cells for record in records]
    widths = [len(row) if any(map(str.strip, row[width:])) else min(len(row), width) for row in rows]
    cells = [cell for row in rows for cell in (row if len(row) == width else (row + [""] * width)[:width])]
    frame = pl.DataFrame([pl.Series(str(index), cells[index::width], pl.String) for index in range(width)])
    starts = np.array([record.line for record in records], np.intp)
    rest = "".join(lines[line_count:])
    return LeadingRows(
        starts, np.maximum(widths, 1), partial(select_columns, frame, padding=padding), line_count, rest
    )


def _make_quote_error(place: str) -> InputError:
    return InputError(
        "a quote opens a cell in this row but does not close it",
        fix='double each quote inside a quoted cell; if none is quoted, set `data.format.quote: ""`',
        place=place,
    )
