"""Fields of several numbers: columns that hold vectors, and the columns that `data.combine` joins."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from layers.errors import InputError, Mistakes, listing
from trainer.config.data import DataConfig, has_wildcards, matches_pattern
from trainer.data.column_types import ColumnType, Vector
from trainer.data.rows import Array, Rows, as_float64, first_true, to_natural_key

SWITCHES = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def find_combined_columns(data: DataConfig, found: Collection[str]) -> dict[str, list[str]]:
    """Resolve `data.combine` to the columns of each field. A pattern's matches come in the order of their names."""
    roles = {name for key, name in data.named_columns() if key[0] not in ("combine", "types")}
    free = sorted((name for name in found if name not in roles), key=to_natural_key)
    mistakes, combined = Mistakes(), dict[str, list[str]]()
    for field, entries in data.combine.items():
        with mistakes.gather("data", "combine", field):
            if field in found:
                raise InputError(
                    f"there is a column called `{field}` already", fix="give the field another name"
                )
            columns = list(dict.fromkeys(name for entry in entries for name in _match_columns(entry, free)))
            for other, taken in combined.items():
                if shared := [name for name in columns if name in taken]:
                    fix = "put each column in one field"
                    raise InputError(f"`{other}` also has {listing(shared)}", fix=fix)
            combined[field] = columns
    mistakes.raise_any()
    return combined


def _match_columns(entry: str, columns: Sequence[str]) -> list[str]:
    if not has_wildcards(entry):
        return [entry]
    if matches := [name for name in columns if matches_pattern(name, entry)]:
        return matches
    fix = f"`*` stands for any characters and `?` for one; the columns without another role are {listing(columns)}"
    raise InputError(f"the pattern `{entry}` matches no column", fix=fix)


def pack_vectors(rows: Rows, types: Mapping[str, ColumnType], combined: Mapping[str, Sequence[str]]) -> Rows:
    """Replace vector columns and combined columns by `(samples, length)` arrays, with NaN for missing values."""
    frame = rows.table.frame
    vectors = {name: kind for name, kind in types.items() if isinstance(kind, Vector) and name in frame}
    if not vectors and not combined:
        return rows
    arrays = {name: _lists_to_array(frame[name], kind.length) for name, kind in vectors.items()}
    for name, columns in combined.items():
        arrays[name] = np.column_stack([_read_numbers(rows, column, name) for column in columns])
    spent = {*vectors, *(column for columns in combined.values() for column in columns)}
    table = replace(rows.table, frame=pl.DataFrame([column for column in frame if column.name not in spent]))
    return replace(rows, table=table, arrays={**rows.arrays, **arrays})


def _lists_to_array(lists: pl.Series, length: int) -> Array:
    values = np.full((len(lists), length), np.nan)
    values[lists.is_not_null().to_numpy()] = as_float64(lists.drop_nulls().explode()).reshape(-1, length)
    return values


def _read_numbers(rows: Rows, name: str, field: str) -> Array:
    column = rows.column(name)
    if column.dtype.is_numeric():
        return as_float64(column)
    fix = f"give numbers or truth values, or leave the column out of `data.combine.{field}`"
    if column.dtype.is_nested() or column.dtype.is_temporal():
        raise InputError(f"`{name}` holds no plain numbers", fix=fix, key=("data", "combine", field))
    labels = column.cast(pl.String)
    numbers = labels.str.to_lowercase().replace(SWITCHES).cast(pl.Float64, strict=False)
    if (row := first_true(numbers.is_null() & labels.is_not_null())) is not None:
        raise InputError(
            f"`{labels[row]:.60}` in column `{name}` is not a number", fix=fix, place=rows.table.place(row)
        )
    return as_float64(numbers)
