"""JSON objects as rows: one on each line, or all in one array."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.table import as_line_numbers, choose_chunk_rows
from trainer.readers.tables.files.header import Flattening
from trainer.readers.tables.files.table_file import RowBlock, TableFile, choose_padding, trim_cells
from trainer.readers.tables.files.text_files import TextFile

BLOCK_CHARACTERS = 4 << 20
MAX_NESTED_COLUMNS = 10_000
BETWEEN_OBJECTS = re.compile(r"[\s,]*")
SHAPE = (
    'give one object for each row, such as {"age": 31, "city": "Oslo"}: one on each line, or all in an array'
)

Cells = dict[str, Any]


class Whole(str):
    """A whole number as it is written, so that no digit is lost if its column turns out to be text."""

    __slots__ = ()


class Real(str):
    """A JSON number with a fraction or an exponent, or NaN or Infinity, as it is written."""

    __slots__ = ()


DECODER = json.JSONDecoder(
    parse_int=lambda digits: Whole(digits) if len(digits) < 19 else digits,
    parse_float=Real,
    parse_constant=Real,
)
DTYPES: dict[frozenset[type], pl.DataType] = {
    frozenset(): pl.Null(),
    frozenset({bool}): pl.Boolean(),
    frozenset({Whole}): pl.Int64(),
    frozenset({Real}): pl.Float64(),
}
"""The dtype of a column, by the set of Python types in it. A mixed column is text, which keeps `1` apart from `1.0`."""


def open_json(path: Path, wanted: Collection[str], format: TableFormat) -> TableFile:
    file, flattening = TextFile.open(path, format.encoding), Flattening(wanted, format.flatten)

    def read_rows() -> Iterator[tuple[int, Cells]]:
        return ((line, _flatten(record, flattening)) for line, record in _read_objects(file))

    kinds: defaultdict[str, set[type]] = defaultdict(set)
    element_kinds: defaultdict[str, set[type]] = defaultdict(set)
    for _, cells in read_rows():  # a key may first occur in the last object
        for name, value in cells.items():
            kinds[name].add(type(value))
            if isinstance(value, list):
                element_kinds[name].update(map(type, value))
    parents = {name[: dot.start()] for name in kinds for dot in re.finditer(r"\.", name)}
    dtypes = {
        name: _choose_dtype(found, element_kinds.get(name))
        for name, found in kinds.items()
        if found != {type(None)} or name not in parents or not format.flatten  # `null` in place of an object
    }
    if sum("." in name for name in dtypes) > MAX_NESTED_COLUMNS and format.flatten:
        raise InputError(
            f"its nested records have over {MAX_NESTED_COLUMNS:,} different keys",
            fix="name the outer key in `data.ignore`, or read it as text with `data.format.flatten: false`",
            place=str(path),
        )
    if parents.intersection(dtypes).difference(wanted):
        # A key with both records and plain values is a column, and will be asked for by name after training.
        return open_json(path, [*wanted, *dtypes], format)
    return TableFile(
        str(path),
        list(dtypes),
        list(dtypes.values()),
        _make_blocks(read_rows(), dtypes, choose_padding(format)),
        stored_numbers=[position for position, name in enumerate(dtypes) if Real in kinds[name]],
        omits_empty_columns=True,
        notes=file.notes,
    )


def _read_objects(file: TextFile) -> Iterator[tuple[int, Cells]]:
    """Yield each JSON object of a file with the line on which it starts, holding one block of text at a time."""
    blocks = file.read_blocks(BLOCK_CHARACTERS)
    text, position = "", 0
    line, count = 1, 0
    in_array = False
    while True:
        start = BETWEEN_OBJECTS.match(text, position).end()  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        position = start + 1
        if text.startswith("[", start) and not count and not in_array:
            in_array = True
            continue
        if text.startswith("]", start) and in_array:
            in_array = False
            continue
        try:
            record, position = DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.pos == len(text) and (block := next(blocks, "")):
                text, position = text[start:] + block, 0
                continue
            if start == len(text):
                break
            record = None
        except RecursionError:
            record = None
        if not isinstance(record, dict):
            shown = text[start : start + 60].partition("\n")[0]
            raise InputError(f"`{shown}` is not a JSON object", fix=SHAPE, place=f"{file.path}:{line}")
        yield line, record
        last = record
        line += text.count("\n", start, position)
        count += 1
    if in_array:
        problem = "the array is never closed, so the file may be cut off"
        raise InputError(problem, fix="copy or save it again", place=f"{file.path}:{line}")
    if count == 1 and ".json" in file.path.suffixes and _holds_table(last):
        raise InputError("the whole table is inside one object", fix=SHAPE, place=str(file.path))


def _holds_table(record: Cells) -> bool:
    """Whether one JSON object is a whole table: it has an object for each column, or an array of rows."""
    arrays = [value for value in record.values() if isinstance(value, list) and value]
    by_column = all(isinstance(value, dict) and "0" in value for value in record.values())
    return by_column or any(isinstance(array[0], dict | list) for array in arrays)


def _flatten(record: Cells, flattening: Flattening) -> Cells:
    if dict not in map(type, record.values()):
        return record
    return dict(flattening.flatten_record(record, lambda value: value if isinstance(value, dict) else None))


def _choose_dtype(kinds: set[type], element_kinds: set[type] | None) -> pl.DataType:
    if element_kinds is None:
        return DTYPES.get(frozenset(kinds - {type(None)}), pl.String())
    elements = element_kinds - {type(None)}
    if kinds <= {list, type(None)} and elements and elements <= {Whole, Real}:
        return pl.List(pl.Float64 if Real in elements else pl.Int64)
    return pl.List(pl.String)


def _make_blocks(
    rows: Iterator[tuple[int, Cells]], dtypes: Mapping[str, pl.DataType], padding: str
) -> Iterator[RowBlock]:
    while block := list(islice(rows, choose_chunk_rows(len(dtypes)))):
        lines, records = zip(*block, strict=True)
        yield RowBlock(
            as_line_numbers(lines), partial(_build_columns, records, list(dtypes.items()), padding)
        )


def _build_columns(
    records: Sequence[Cells],
    schema: Sequence[tuple[str, pl.DataType]],
    padding: str,
    positions: Sequence[int],
) -> pl.DataFrame:
    columns = []
    for position in positions:
        name, dtype = schema[position]
        values = [record.get(name) for record in records]
        columns.append(_as_series(values, dtype).alias(str(position)))
    return trim_cells(pl.DataFrame(columns), padding)


def _as_series(values: list[Any], dtype: pl.DataType) -> pl.Series:
    if isinstance(dtype, pl.List):
        return pl.Series(list(map(_as_list, values)), dtype=pl.List(pl.String)).cast(dtype)
    if dtype in (pl.Boolean, pl.Null):
        return pl.Series(values, dtype=dtype)
    if not {bool, dict}.isdisjoint(map(type, values)):
        values = list(map(_as_text, values))
    series = pl.Series(values, dtype=pl.String).cast(dtype)
    return series.fill_nan(None) if dtype.is_float() else series


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _as_list(value: object) -> list[str | None] | None:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return [*text.split()] if (text := _as_text(value)) else None
