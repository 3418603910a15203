"""Cells that hold several numbers: lists, or text such as `0.5 1 2` and `[0.5, 1, 2]`."""

import re
from collections.abc import Collection

import polars as pl

from layers.errors import InputError
from trainer.data.column_types import Vector
from trainer.readers.tables.cells.columns import Column, quote_cell

ITEM = r"(?:-?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|nan|NaN|None|null)"
ITEMS = rf"\s*{ITEM}(?:[,;\s]+{ITEM})*,?\s*"
VECTOR_TEXT = re.compile(rf"{ITEM}(?:\s+{ITEM})+|\[{ITEMS}\]|\({ITEMS}\)")
"""The pattern of a vector written as text.

It excludes telephone numbers by their leading zeros or plus signs, and intervals such as `(0, 5]` by their unequal
brackets.
"""


def split_items(column: Column, marks: Collection[str]) -> pl.Series:
    """Split each cell into a list of items, not yet read as numbers. A cell with no items becomes null."""
    cell = pl.first()
    if isinstance(column.cells.dtype, pl.List):
        items = column.cells
    else:
        split = pl.when(~cell.is_in(list(marks))).then(cell.str.extract_all(r"[^\s,;\[\]()]+"))
        items = column.distinct.spread(column.distinct.cells.to_frame().select(split).to_series())
    return items.to_frame().select(pl.when(cell.list.len() > 0).then(cell)).to_series()


def find_commonest_length(items: pl.Series) -> int:
    lengths = items.list.len().drop_nulls()
    return int(lengths.filter(lengths.is_in(lengths.mode().implode()))[0]) if len(lengths) else 0


def read_vectors(column: Column, type: Vector, marks: Collection[str]) -> pl.Series:
    items = split_items(column, marks)
    lengths = items.list.len()
    if len(uneven := (lengths != type.length).arg_true()):
        raise InputError(
            f"column `{column.name}` holds vectors of {type.length} numbers, but this one has {lengths[uneven[0]]}",
            fix="give every row the same count of numbers, or add the column to `data.ignore`",
            place=column.place(uneven[0]),
        )
    item = pl.element()
    if items.dtype == pl.List(pl.String):
        item = pl.when(~item.is_in(list(marks))).then(item)
    number = item.cast(pl.Float64, strict=False)
    is_wrong = items.list.eval(item.is_not_null() & (number.is_null() | number.is_infinite()))
    if len(wrong := is_wrong.list.any().arg_true()):
        found = items[wrong[0]].filter(is_wrong[wrong[0]])[0]
        raise InputError(
            f"{quote_cell(str(found))} in a vector of column `{column.name}` is not a finite number",
            fix="correct it, or add it to `data.format.missing`",
            place=column.place(wrong[0]),
        )
    return items.list.eval(number.fill_nan(None))
