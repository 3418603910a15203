"""The sources, legends and footnotes that stand under a published table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from trainer.readers.tables.files.table_file import RowBlock

MOST_ROWS = 200
"""Footnotes are looked for in this many of a table's last rows. As many rows above those are read for comparison."""
NUMBER = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+)?")
NOTE = re.compile(r"[^:]*[^\W\d]\s?:(\s|$)|[*†‡©¹²³]|[_=-]{3}|[(\[]?\w\w?[)\]]\s|\S+ .+ .+\.$")
"""The pattern of a note: `Source: census`, `* provisional`, a ruled line, `(1) estimated`, or a sentence."""
WORDS = re.compile(r"[^\W\d]{3}.* |\S+ .*[^\W\d]{3}")


@dataclass(frozen=True)
class FilledRow:
    position: int
    line: int
    cells: Sequence[str | None]
    is_whole: bool
    """Whether the row has as many cells as the header, filled or not."""

    @property
    def is_lone(self) -> bool:
        """Whether only the first cell of the row is filled."""
        return not any(self.cells[1:])


def drop_footnotes(block: RowBlock, width: int, is_whole: pl.Series) -> RowBlock:
    """Drop the notes from the end of a file's last block. `is_whole` marks the rows that have `width` cells."""
    if (start := _find_footnotes(block, width, is_whole)) is None:
        return block
    return replace(
        block,
        lines=block.lines[:start],
        read=lambda positions: block.read(positions)[:start],
        footnote_rows=block.read([0])[start:].to_series().count(),
    )


def _find_footnotes(block: RowBlock, width: int, is_whole: pl.Series) -> int | None:
    """Find the position in a block at which its footnotes start, or None if it has none.

    The first footnote either follows a gap or is worded like a note. No row from there on may hold data.
    """
    if width < 2:
        return None
    start = max(len(block.lines) - 2 * MOST_ROWS, 0)

    def read_rows(columns: int) -> list[FilledRow]:
        cells = block.read(range(columns))[start:].cast(pl.String).rows()
        rows = map(FilledRow, range(start, len(is_whole)), block.lines[start:], cells, is_whole[start:])
        return [row for row in rows if any(row.cells)]

    if all(row.is_whole and not row.is_lone for row in read_rows(2)):  # this spares parsing the others
        return None
    rows = read_rows(width)
    for index in range(max(len(rows) - MOST_ROWS, 1), len(rows)):
        if (rows[index].is_lone or not rows[index].is_whole) and _are_notes(rows[index:], rows[:index]):
            return rows[index].position
    return None


def _are_notes(rows: Sequence[FilledRow], above: Sequence[FilledRow]) -> bool:
    first, labels = rows[0], [row.cells[0] for row in above if row.cells[0]]
    if not first.cells[0] or first.cells[0] in labels or 2 * sum(row.is_lone for row in above) > len(above):
        return False
    signs = [sign for sign in (NOTE, WORDS) if not any(map(sign.match, labels))]
    if WORDS in signs and not all(any(map(str.isdigit, label)) for label in labels):
        signs.remove(WORDS)  # `South Africa` may follow `Peru`, but not `2023`

    def is_written_as_note(row: FilledRow) -> bool:
        return any(sign.match(row.cells[0] or "") for sign in signs)

    if not is_written_as_note(first) and not (first.is_lone and _is_set_apart(first, above)):
        return False
    # A comma cuts an unquoted note into cells, which may be anything.
    others = [row for row in rows if row.is_whole or not is_written_as_note(row)]
    return not any(_holds_data(others, above, column) for column in range(1, len(first.cells)))


def _is_set_apart(row: FilledRow, above: Sequence[FilledRow]) -> bool:
    """Whether a row of words follows a gap, in a table that has no other gap."""
    is_unbroken = above[-1].line - above[0].line == len(above) - 1
    has_words = any(map(str.isalpha, row.cells[0] or ""))
    return len(above) > 1 and is_unbroken and row.line > above[-1].line + 1 and has_words


def _holds_data(rows: Sequence[FilledRow], above: Sequence[FilledRow], column: int) -> bool:
    """Whether any of `rows` has a cell in `column` that resembles the data in the rows `above`."""
    cells = {cell for row in rows if (cell := row.cells[column])}
    known = {cell for row in above if (cell := row.cells[column])}
    if cells & known or any(map(NUMBER.fullmatch, cells)):
        return True
    is_numeric = 2 * sum(NUMBER.fullmatch(cell) is not None for cell in known) > len(known)
    may_be_legend = column == 1 and len(above[0].cells) > 2  # a sign, and then its meaning
    return bool(cells) and not is_numeric and not may_be_legend
