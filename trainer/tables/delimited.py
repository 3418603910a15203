"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.tables.header import HEAD_ROWS, count_named, find_header
from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table, chunk_rows, line_numbers
from trainer.tables.text_files import detect_encoding, read_lines

SEPARATORS = ",\t;| "
MAX_CELL_CHARACTERS = 1 << 24

Record = tuple[int, list[str]]
"""A row's first line and its cells."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str

    def records(self, lines: Iterable[str], source: str) -> Iterator[Record]:
        """Split lines into rows, leaving out empty ones, but for the `""` of a table with one column."""
        # Strict parsing keeps a stray quote from swallowing rows, but allows no space after a closing one.
        padded = f"{self.quote} "
        padding = re.compile(f"(?<={self.quote}) +(?={re.escape(self.separator)}|$)")
        reader = csv.reader(
            (padding.sub("", line) if padded in line else line for line in lines) if self.quote else lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line, width = 1, 0
        try:
            for cells in reader:
                if any(map(str.strip, cells)) or (cells == [""] and width == 1):
                    yield line, cells
                    width = len(cells)
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                "a quote opens a cell in this row but does not close it",
                fix='double each quote inside a quoted cell; if none is quoted, set `data.format.quote: ""`',
                place=f"{source}:{line}",
            ) from None


def open_delimited(path: Path, wanted: Collection[str], format: TableFormat) -> RawTable:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    source, encoding = str(path), format.encoding or detect_encoding(path)
    head = list(islice(read_lines(path, encoding), HEAD_ROWS))
    dialect = max(_dialects(format), key=lambda dialect: _fit(dialect, head, wanted))
    rows = _first_rows(dialect, head)
    records = dialect.records(read_lines(path, encoding), source)
    _, header = next(islice(records, find_header(rows, wanted) if rows else 0, None), (0, list[str]()))
    return RawTable(source, header, _chunks(records, header, source, format), dialect.separator)


def _dialects(format: TableFormat) -> Iterator[Dialect]:
    for separator in format.separator or SEPARATORS:
        yield Dialect(separator, '"' if format.quote is None else format.quote)
        if separator == "\t" and format.quote is None:  # many programs write tabs with no quoting at all
            yield Dialect(separator, "")


def _fit(dialect: Dialect, head: list[str], wanted: Collection[str]) -> tuple[int, bool, int]:
    """Rank a dialect by the wanted columns that it finds, then by the rows that it makes as wide as them."""
    rows = _first_rows(dialect, head)
    if not rows:
        return 0, False, 0
    start = find_header(rows, wanted)
    header = rows[start]
    even_rows = sum(len(row) == len(header) for row in rows[start:])
    return count_named(header, wanted), len(header) > 1 and dialect.separator != " ", even_rows


def _first_rows(dialect: Dialect, head: list[str]) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(InputError):  # the head may end inside a quoted cell
        rows.extend(cells for _, cells in dialect.records(head, ""))
    return rows


def _chunks(
    records: Iterator[Record], header: list[str], source: str, format: TableFormat
) -> Iterator[Table]:
    width = len(header)
    while True:
        lines, cells = [], []
        for line, row in islice(records, chunk_rows(width)):
            lines.append(line)
            cells += row if len(row) == width else _evened(row, header, f"{source}:{line}", format)
        if not lines:
            return
        columns = [pl.Series(str(index), cells[index::width], pl.String) for index in range(width)]
        yield Table(pl.DataFrame(columns), source, line_numbers(lines))


def _evened(cells: list[str], header: list[str], place: str, format: TableFormat) -> list[str]:
    """Bring a row to the header's width, if no value can be lost or land in the wrong column by it."""
    first = next(filter(None, map(str.strip, cells)), "")
    problem = f"the header has {len(header)} cells but this row has {len(cells)}"
    skip = f"if it is not data, add `{first:.60}` to `data.format.skip_rows`"
    if first in format.skip_rows:
        cells = [first]
    elif any(map(str.strip, cells[len(header) :])):
        fix = f"quote the cells that hold the separator, or set `data.format.separator`; {skip}"
        raise InputError(problem, fix=fix, place=place)
    elif any(map(str.strip, header[len(cells) :])) and not format.pad_rows:
        fix = f"if its last cells are missing values, set `data.format.pad_rows: true`; {skip}"
        raise InputError(problem, fix=fix, place=place)
    return (cells + [""] * len(header))[: len(header)]
