"""Records of Python values, and their columns in polars."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import numpy as np
import PIL.Image
import polars as pl

from trainer.readers.tables.cells.numbers import GROUPED_BY_POINT

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Records:
    """Records in memory that hold arrays or images, and so cannot become a table."""

    items: Sequence[Record]


def is_array_like(value: object) -> bool:
    """Whether a value is an image, or an array or tensor with at least one axis."""
    return isinstance(value, PIL.Image.Image) or getattr(value, "ndim", 0) > 0


def as_column(name: str, cells: Iterable[Any]) -> pl.Series:
    """Turn Python values into a polars column. Values that share no other dtype become text."""
    plain = [as_plain_value(cell) for cell in cells]
    if any(map(_has_bare_offset, plain)):  # polars would keep only the moments, and lose their local times
        plain = [str(cell) if isinstance(cell, datetime) else cell for cell in plain]
    if str in map(type, plain):
        plain = [_write_fraction(cell) if isinstance(cell, float) else cell for cell in plain]
    try:
        column = pl.Series(name, plain, strict=False)
        if column.dtype != pl.Object and column.null_count() == sum(cell is None for cell in plain):
            return column
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    return pl.Series(name, [None if cell is None else str(cell) for cell in plain], pl.String)


def _has_bare_offset(cell: Any) -> bool:
    return isinstance(cell, datetime) and isinstance(cell.tzinfo, timezone) and bool(cell.utcoffset())


def _write_fraction(number: float) -> str | float:
    """Append a zero to a float such as `1.234`, so that as text its point is not taken for a thousands separator."""
    return f"{number}0" if re.match(GROUPED_BY_POINT, str(number)) else number


def as_plain_value(cell: Any) -> Any:
    """Turn NumPy values, tensors and paths into built-in Python values, and NaN into None."""
    if isinstance(cell, np.datetime64):
        return cell.astype("datetime64[us]").item()
    if hasattr(cell, "tolist"):
        return cell.tolist()
    if isinstance(cell, list | tuple):
        return [as_plain_value(item) for item in cell]
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    return None if isinstance(cell, float) and cell != cell else cell


def records_to_columns(records: Iterable[Any]) -> dict[str, list[Any]]:
    """Turn records into a list of values for each field, with None where a record lacks the field."""
    cells: dict[str, list[Any]] = {}
    for index, record in enumerate(records):
        for name in record:
            if name not in cells:
                cells[name] = [None] * index
        for name, column in cells.items():
            column.append(record.get(name))
    return {str(name): column for name, column in cells.items()}
