"""Rows of a delimited file that have more or fewer cells than its header."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.readers.tables.files.table_file import RowBlock

NUMBER = r"^\W*\d[\d\W]*([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class SplitRows:
    block: RowBlock
    widths: pl.Series
    """How many cells each row has, not counting empty ones beyond the header's."""
    ends_line: bool
    """Whether a line break follows the last row. Only at the end of a file can it be absent."""


class UnevenRows:
    """Accepts rows with too many or too few cells, unless a value could be lost or land in the wrong column."""

    def __init__(self, header: Sequence[str], source: str, format: TableFormat) -> None:
        self._width = len(header)
        self._named_width = max(number for number, name in enumerate(header, 1) if name.strip())
        self._source = source
        self._format = format

    def even_out(self, splits: Iterator[SplitRows]) -> Iterator[RowBlock]:
        for split in splits:
            yield split.block if (split.widths == self._width).all() else self._even_out_block(split)

    def _even_out_block(self, split: SplitRows) -> RowBlock:
        cells = split.block.read(range(self._width))
        rows = cells.select(first=pl.coalesce(pl.all()), width=split.widths, line=split.block.lines)
        first, width = rows["first"], rows["width"]
        is_data = first.is_not_null() & ~first.is_in(self._format.skip_rows)
        if len(long := rows.filter((width > self._width) & (is_data | first.is_null()))):
            remedy = "quote the cells that hold the separator, or set `data.format.separator`"
            raise self._make_error(long[0], "", remedy)
        is_short = is_data & (width < self._named_width)
        padded_rows = int(is_short.sum())
        if padded_rows and not self._format.pad_rows:
            remedy = "if its last cells are missing values, set `data.format.pad_rows: true`"
            if is_short[-1] and not split.ends_line:
                raise self._make_error(rows[-1], ", so the file may be cut off", remedy)
            if (misfit := _find_first_misfit(cells, width, is_short, is_data & ~is_short)) is not None:
                raise self._make_error(rows[misfit], ", which do not fit their columns", remedy)
        # An empty line is no row, unless the table has only one column.
        keep = first.is_not_null() | (width > 1) | (self._width == 1)
        kept = cells.filter(keep)
        return replace(
            split.block,
            lines=split.block.lines.filter(keep),
            read=lambda positions: kept[:, list(positions)],
            padded_rows=padded_rows,
        )

    def _make_error(self, row: pl.DataFrame, reason: str, remedy: str) -> InputError:
        first, width, line = row.row(0)
        if first:
            remedy += f"; if it is not data, add `{first:.60}` to `data.format.skip_rows`"
        others = "other rows have" if self._format.columns else "the header has"
        problem = f"{others} {self._width} cells but this row has {width}{reason}"
        return InputError(problem, fix=remedy, place=f"{self._source}:{line}")


def _find_first_misfit(
    cells: pl.DataFrame, widths: pl.Series, is_short: pl.Series, is_full: pl.Series
) -> int | None:
    """Find the first row with too few cells that padding at its end would not repair. None if there is no such row.

    Such a row has a value that the complete rows never have in that column (all numbers count as one value). Either the
    value belongs to a column further right, so the cells have shifted, or it is the row's only cell, as in a footnote.
    """
    values = (
        cells.with_columns(width=widths, is_short=is_short)
        .with_row_index("row")
        .filter(is_short | is_full)
        .unpivot(index=["row", "width", "is_short"], variable_name="column")
        .drop_nulls("value")
        .with_columns(pl.col("column").cast(pl.Int64), pl.col("value").str.replace(NUMBER, "0"))
    )
    usual = values.filter(~pl.col("is_short")).select("column", "value").unique()
    unusual = (
        values.filter("is_short")
        .join(usual, on="column", how="semi")  # a column that is empty in the full rows shows nothing
        .join(usual, on=["column", "value"], how="anti")
    )
    shift = pl.col("column_right") - pl.col("column")
    slipped = unusual.join(usual, on="value").filter(shift.is_between(1, cells.width - pl.col("width")))
    # In a table of texts and their labels, a lone text is just a row with no label.
    holds_texts = cells.width == 2 and usual.filter(column=0, value="0").is_empty()
    alone = unusual.clear() if holds_texts else unusual.filter(width=1)
    return min([*slipped["row"], *alone["row"]], default=None)
