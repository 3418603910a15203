"""JSON Lines: an object on each line."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from layers.errors import InputError
from trainer.tables.options import TableFormat
from trainer.tables.table import RawTable, Table, chunk_rows, line_numbers
from trainer.tables.text_files import detect_encoding, read_lines

AS_TYPED = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)

Record = tuple[int, dict[str, object]]


def open_json_lines(path: Path, wanted: Collection[str], format: TableFormat) -> RawTable:
    encoding = format.encoding or detect_encoding(path)
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    for _, record in _records(path, encoding, json.JSONDecoder()):  # a key may first occur on the last line
        for key, value in record.items():
            kinds[key].add(type(value))
    holds_lists = {key: list in found for key, found in kinds.items()}
    chunks = _chunks(_records(path, encoding, AS_TYPED), holds_lists, str(path))
    numbers = [position for position, found in enumerate(kinds.values()) if float in found]
    return RawTable(str(path), list(kinds), chunks, stored_numbers=numbers)


def _records(path: Path, encoding: str, decoder: json.JSONDecoder) -> Iterator[Record]:
    fix = 'write one object on each line, such as {"age": 31, "city": "Oslo"}'
    for line, text in enumerate(read_lines(path, encoding), 1):
        if not text.strip():
            continue
        try:
            record = decoder.decode(text)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(f"`{text.strip():.60}` is not a JSON object", fix=fix, place=f"{path}:{line}")
        yield line, record


def _chunks(records: Iterator[Record], holds_lists: dict[str, bool], source: str) -> Iterator[Table]:
    while chunk := list(islice(records, chunk_rows(len(holds_lists)))):
        columns = [
            pl.Series(key, [_as_list(record.get(key)) for _, record in chunk], pl.List(pl.String))
            if lists
            else pl.Series(key, [_as_text(record.get(key)) for _, record in chunk], pl.String)
            for key, lists in holds_lists.items()
        ]
        yield Table(pl.DataFrame(columns), source, line_numbers([line for line, _ in chunk]))


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)


def _as_list(value: object) -> list[str | None] | None:
    if isinstance(value, list):
        return list(map(_as_text, value))
    return [*text.split()] if (text := _as_text(value)) else None
