"""Telling a file's data from its blank rows, its totals and the rows that the user says to skip."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.table import Table
from trainer.readers.tables.files import totals
from trainer.readers.tables.files.table_file import RowBlock, TableFile, mark_last

PADDED = "rows that leave out their last cells, which count as missing"
FOOTNOTES = "rows of notes under the table left out"
SKIPPED = "rows of totals left out"
NO_LABEL = ""
"""The label given to a last row whose first cell is blank, as a grand total's often is."""


@dataclass(frozen=True)
class ParsedRows:
    table: Table
    first_cells: pl.Series
    is_blank: pl.Series
    all_columns: Callable[[], pl.DataFrame]

    def filter(self, keep: pl.Series) -> "ParsedRows":
        if keep.all():
            return self
        return ParsedRows(
            self.table.filter(keep),
            self.first_cells.filter(keep),
            self.is_blank.filter(keep),
            lambda: self.all_columns().filter(keep),
        )


def read_data_rows(
    file: TableFile,
    positions: Sequence[int],
    format: TableFormat,
    keep_blank_rows: bool,
    counts: Counter[str],
) -> Iterator[Table]:
    """Yield a file's rows of data, with the columns at `positions`, each named by its position.

    Rows that are padded or left out are tallied in `counts`, for notes to the user.
    """

    def parse_blocks() -> Iterator[ParsedRows]:
        for block in file.blocks:
            counts[PADDED] += block.padded_rows
            counts[FOOTNOTES] += block.footnote_rows
            rows = _parse(block, file, positions, format)
            yield rows.filter(~rows.first_cells.is_in(format.skip_rows, nulls_equal=True))

    runs = _drop_trailing_blanks(parse_blocks()) if keep_blank_rows else _drop_blanks(parse_blocks())
    for rows, is_last in mark_last(rows for rows in runs if len(rows.table.lines)):
        table = _drop_totals(rows, format, is_last)
        counts[SKIPPED] += len(rows.table.lines) - len(table.lines)
        if len(table.lines):
            yield table


def _parse(block: RowBlock, file: TableFile, positions: Sequence[int], format: TableFormat) -> ParsedRows:
    """Parse a block's columns at `positions`, plus any others needed to recognise blank rows and rows of totals.

    A label such as `Total` is looked for in the first two columns. If a row's first cell is blank, all columns are
    parsed to find its first filled cell.
    """
    every = range(len(file.header))
    needs_first_cells = block.may_be_spacer is not False or bool(format.skip_rows)
    frame = block.read(sorted({*every[:2], *positions}) if needs_first_cells or not positions else positions)
    if needs_first_cells and frame.to_series().has_nulls() and frame.width < len(every):
        frame = block.read(every)
    first_cells = _find_first_cells(frame if frame.to_series().has_nulls() else frame[:, :1])
    table = Table(frame, file.source, block.lines)
    return ParsedRows(
        table, first_cells, first_cells.is_null() & block.may_be_spacer, lambda: block.read(every)
    )


def _find_first_cells(frame: pl.DataFrame) -> pl.Series:
    """The first filled cell of each row, as text. A cell that is neither text nor a number gives ""."""
    cells = [
        pl.nth(index).cast(pl.String)
        if dtype == pl.String or dtype.is_numeric()
        else pl.when(pl.nth(index).is_not_null()).then(pl.lit(""))
        for index, dtype in enumerate(frame.dtypes)
    ]
    return frame.select(pl.coalesce(cells)).to_series()


def _drop_blanks(runs: Iterator[ParsedRows]) -> Iterator[ParsedRows]:
    return (rows.filter(~rows.is_blank) for rows in runs)


def _drop_trailing_blanks(runs: Iterator[ParsedRows]) -> Iterator[ParsedRows]:
    waiting: list[ParsedRows] = []
    for rows in runs:
        is_trailing = (~rows.is_blank).cum_sum(reverse=True) == 0
        if not is_trailing.all():
            yield from waiting
            yield rows.filter(~is_trailing)
            waiting = []
        if is_trailing.any():
            waiting.append(rows.filter(is_trailing))


def _drop_totals(rows: ParsedRows, format: TableFormat, is_last: bool) -> Table:
    labels = totals.find_labels(rows.first_cells, rows.table.frame)
    if is_last and labels[-1] is None and rows.table.frame.item(-1, 0) is None:
        labels[-1] = NO_LABEL
    if not labels.count():
        return rows.table
    cells = rows.all_columns()
    is_total = pl.repeat(False, len(labels), eager=True)
    if format.subtotals != "keep":
        is_total = totals.are_subtotals(labels, cells)
    if is_last and totals.ends_in_total(labels, cells):
        is_total[-1] = True
    if is_total.any() and format.subtotals != "skip":
        row = is_total.arg_true()[0]
        name = "this last row" if labels[row] == NO_LABEL else f"the row `{labels[row]}`"
        raise InputError(
            f"{name} seems to sum up others",
            fix="set `data.format.subtotals: skip`, or name such rows in `data.format.skip_rows`; "
            "if it is data, set `data.format.subtotals: keep`, and do not leave it last",
            place=rows.table.place(row),
        )
    return rows.table.filter(~is_total)
