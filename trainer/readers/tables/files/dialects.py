"""Detecting the separator and the quote character of a delimited file."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import polars as pl

from trainer.config.table_format import TableFormat
from trainer.readers.tables.files.header import HEAD_ROWS, count_named, find_header
from trainer.readers.tables.files.headerless import GivenColumns
from trainer.readers.tables.files.text_files import SAMPLE_BYTES, TextFile

SEPARATORS = ",\t;| "
USUAL_SEPARATORS = {".csv": ",\t;|", ".tsv": "\t"}
"""By suffix, the separators that are preferred if several would fit a file with no header."""
MAX_CELL_CHARACTERS = 1 << 24
UNCLOSED_TAB_CELL = r'(^|\t) *"([^"\t]|"")*($|\t|" *[^"\t ])'
"""The pattern of a tab-separated cell that starts with a quote but does not end with one."""


@dataclass(frozen=True)
class Record:
    """One row of a delimited file."""

    line: int
    """The line on which the row starts, counting from 0."""
    next_line: int
    cells: list[str]


class HeaderlessScore(NamedTuple):
    """How well a dialect suits a file whose columns are given. Earlier fields count for more."""

    names: int
    """How many given names it finds in a header of the file's own."""
    fits: bool
    """Whether most rows have as many cells as the file may have columns."""
    closes_quotes: bool
    """False if a cell opens a quote and ends, as one does that was cut at a separator inside the quotes."""
    columns: int
    """How many columns those are, or 0 if the separator is an unlikely one."""
    evenness: tuple[int, bool, int]


class UnclosedQuote(Exception):
    def __init__(self, line: int, at_end: bool) -> None:
        self.line = line
        self.at_end = at_end
        """Whether the text ended inside the quote, so that the next block might close it."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str

    def split_records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Split lines into rows, slowly, but allowing for spaces around quotes and for quotes inside cells."""
        # Strict parsing keeps a stray quote from swallowing rows, but allows no space after a closing one.
        padded = f"{self.quote} "
        padding = re.compile(f"(?<={self.quote}) +(?={re.escape(self.separator)}|$)")
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        reader = csv.reader(
            (padding.sub("", line) if padded in line else line for line in lines) if self.quote else lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = 0
        try:
            for cells in reader:
                yield Record(line, reader.line_num, cells)
                line = reader.line_num
        except csv.Error as error:
            raise UnclosedQuote(line, at_end="unexpected end of data" in str(error)) from None


def find_dialect(
    file: TextFile, wanted: Collection[str], format: TableFormat
) -> tuple[Dialect, Record | None]:
    """Detect a file's dialect and find its header row, which is None for an empty file."""
    head = _read_head(file)
    dialect = max(_list_candidates(format), key=lambda dialect: _score_dialect(dialect, head, wanted))
    return _settle_header(dialect, file, head, format, partial(_find_header_record, wanted=wanted))


def find_headerless_dialect(
    file: TextFile, given: GivenColumns, format: TableFormat
) -> tuple[Dialect, Record | None]:
    """Like `find_dialect`, for a file whose columns are `given`. Unless it has a header, they make one of no lines."""
    head = _read_head(file)
    usual = next(
        (USUAL_SEPARATORS[each] for each in file.path.suffixes if each in USUAL_SEPARATORS), SEPARATORS
    )

    def find_names(records: list[Record]) -> Record:
        rows = [record.cells for record in records]
        if (start := given.find_own_header(rows)) is not None:
            return records[start]
        return Record(0, 0, list(given.require_layout(rows, str(file.path))))

    dialect = max(
        _list_candidates(format), key=lambda dialect: _score_headerless(dialect, head, given, usual)
    )
    return _settle_header(dialect, file, head, format, find_names)


def _settle_header(
    dialect: Dialect,
    file: TextFile,
    head: list[str],
    format: TableFormat,
    find: Callable[[list[Record]], Record],
) -> tuple[Dialect, Record | None]:
    """Let `find` pick the header from the first rows. Tabs are read without quoting if a cell has a stray quote."""
    if not (records := _read_filled_records(dialect, head)):
        list(dialect.split_records(head))  # the reason may be a quote that never closes
        return dialect, None
    header = find(records)
    if dialect == Dialect("\t", '"') and format.quote is None and _has_stray_quote(file, header):
        return _settle_header(Dialect("\t", ""), file, head, format, find)
    return dialect, header


def _read_head(file: TextFile) -> list[str]:
    lines = (line for block in file.read_blocks(SAMPLE_BYTES) for line in io.StringIO(block))
    return list(islice(lines, HEAD_ROWS))


def _list_candidates(format: TableFormat) -> Iterator[Dialect]:
    for separator in format.separator or SEPARATORS:
        yield Dialect(separator, '"' if format.quote is None else format.quote)
        if separator == "\t" and format.quote is None:  # many programs write tabs with no quoting at all
            yield Dialect(separator, "")


def _score_dialect(dialect: Dialect, head: list[str], wanted: Collection[str]) -> tuple[int, bool, int]:
    """Score a dialect by the `wanted` columns that it finds, and then by how many rows are as wide as the header."""
    rows = [record.cells for record in _read_filled_records(dialect, head)]
    if not rows:
        return 0, False, 0
    start = find_header(rows, wanted)
    header = rows[start]
    even_rows = sum(len(row) == len(header) for row in rows[start:])
    return count_named(header, wanted), len(header) > 1 and dialect.separator != " ", even_rows


def _score_headerless(dialect: Dialect, head: list[str], given: GivenColumns, usual: str) -> HeaderlessScore:
    """Score a dialect for a file whose columns are `given`, and whose name suggests one of the `usual` separators."""
    rows = [record.cells for record in _read_filled_records(dialect, head)]
    if not rows:
        return HeaderlessScore(0, False, False, 0, (0, False, 0))
    start = given.find_own_header(rows)
    names = 0 if start is None else count_named(rows[start], given.layouts[0])
    layout, share = given.fit_layout(rows)
    is_usual = dialect.separator in usual
    if dialect.separator == " ":  # a text may hold a column's name, or as many words as there are columns
        names = names if 2 * names > len(rows[start or 0]) else 0
        is_usual = is_usual and share == 1
    columns = len(layout) if layout and is_usual else 0
    is_whole = not any(cell.startswith('"') and cell.count('"') % 2 for row in rows for cell in row)
    return HeaderlessScore(names, layout is not None, is_whole, columns, _score_dialect(dialect, head, ()))


def _find_header_record(records: list[Record], wanted: Collection[str]) -> Record:
    return records[find_header([record.cells for record in records], wanted)]


def _read_filled_records(dialect: Dialect, head: list[str]) -> list[Record]:
    records: list[Record] = []
    with suppress(UnclosedQuote):  # the head may end inside a quoted cell
        for record in dialect.split_records(head):
            is_missing_value = record.cells == [""] and bool(records) and len(records[-1].cells) == 1
            if is_missing_value or any(map(str.strip, record.cells)):
                records.append(record)
    return records


def _has_stray_quote(file: TextFile, header: Record) -> bool:
    """Whether a tab-separated line leaves a quote open, although that line and the next both have all their cells."""
    line = pl.col("line")
    whole = line.str.count_matches("\t", literal=True) == len(header.cells) - 1
    stray = line.str.contains(UNCLOSED_TAB_CELL) & whole & whole.shift(-1, fill_value=True)
    return any(
        pl.DataFrame({"line": block.split("\n")}).filter(line != "").select(stray.any()).item()
        for block in file.read_blocks(SAMPLE_BYTES)
        if '"' in block
    )
