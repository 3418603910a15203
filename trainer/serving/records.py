"""From the records of one request to rows, by the rules of `predict`. No value is ever taken for a path."""

import base64
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import PIL.Image
import polars as pl

from layers.errors import Mistake
from trainer.data.in_memory import as_source
from trainer.data.rows import Rows
from trainer.evaluation.model import Model
from trainer.serving.fields import RecordField, json_type, record_fields
from trainer.tables.header import folded
from trainer.tables.labels import LabelReader
from trainer.tables.table import Table, line_numbers
from trainer.tables.types import Category

IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
"""Not all that Pillow opens: for some it would run another program."""
ABSENT = object()

Record = dict[str, Any]


class Fault(NamedTuple):
    record: int | None
    """Counting from 0."""
    field: str | None
    message: str


class BadRecords(Exception):
    def __init__(self, *faults: Fault) -> None:
        self.faults = faults


class RequestReader:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.fields = record_fields(model)
        encoding, data = model.encoding, model.config.data
        self._id = encoding.id_column(data)
        self._labels = {
            each.name: LabelReader(each.column, data.format)
            for each in self.fields
            if isinstance(each.column, Category)
        }
        are_scalars = all(
            each.column and (each.column.type in ("number", "category") or each.name == self._id)
            for each in self.fields
        )
        is_table = model.loader.has_sample_in_each_row and not data.sequence and not encoding.combined
        self._has_shortcut = (
            are_scalars and is_table and not data.format.missing and self._id not in encoding.types
        )

    @property
    def has_files(self) -> bool:
        return any(each.is_media for each in self.fields)

    def checked(self, records: Sequence[object]) -> list[Record]:
        """With only the model's fields, under their names in training, each of a JSON type that it takes."""
        faults: list[Fault] = []
        checked = [dict(self._cells(index, record, faults)) for index, record in enumerate(records)]
        if faults:
            raise BadRecords(*faults)
        return checked

    def _cells(self, index: int, record: object, faults: list[Fault]) -> Iterator[tuple[str, Any]]:
        if not isinstance(record, dict):
            faults.append(Fault(index, None, "a record must be a JSON object"))
            return
        for field in self.fields:
            value = _looked_up(record, field.name)
            if value is ABSENT and field.is_required:
                faults.append(
                    Fault(index, field.name, "it is missing; send null for a value that is not known")
                )
            elif value is not ABSENT and not _fits(value, field):
                faults.append(
                    Fault(index, field.name, f"it takes {' or '.join(field.json_types)}: {field.meaning}")
                )
            elif value is not ABSENT or field.name != self._id:
                yield field.name, None if value is ABSENT else value

    def rows(self, records: Sequence[Record], folder: Path | None) -> list[Rows]:
        """Images and audio are written into `folder`, under names of our own."""
        if self._has_shortcut and (rows := self._plain_rows(records)) is not None:
            return [rows]
        if folder is not None:
            records = [self._with_files(index, record, folder) for index, record in enumerate(records)]
        source = as_source(list(records), [each.name for each in self.fields if each.column is None])
        return list(self.model.loader.input_rows(source, self.model.encoding))

    def _plain_rows(self, records: Sequence[Record]) -> Rows | None:
        """The table reader costs a millisecond for each column. Numbers and tidy labels need none of its rules."""
        columns, ids = [], None
        for field in self.fields:
            cells = [record.get(field.name) for record in records]
            given = [cell for cell in cells if cell is not None]
            is_text = all(isinstance(cell, str) and cell and cell == cell.strip() for cell in given)
            if field.name in self._labels and is_text:
                columns.append(
                    pl.Series(field.name, list(map(self._labels[field.name].label, cells)), pl.String)
                )
            elif field.name == self._id and is_text:
                ids = (
                    pl.Series(field.name, cells, pl.String)
                    if any(field.name in each for each in records)
                    else None
                )
            elif (
                field.column
                and field.column.type == "number"
                and all(type(cell) is float or (type(cell) is int and abs(cell) < 2**53) for cell in given)
            ):
                columns.append(pl.Series(field.name, cells, pl.Float64, strict=False))
            else:
                return None
        return Rows(Table(pl.DataFrame(columns), "frame", line_numbers(range(1, len(records) + 1))), ids=ids)

    def _with_files(self, index: int, record: Record, folder: Path) -> Record:
        paths = {}
        for place, field in enumerate(self.fields):
            if field.column is None or not field.is_media:
                continue
            try:
                content = base64.b64decode("".join(record[field.name].split()), validate=True)
                if field.column.type == "image":
                    PIL.Image.open(io.BytesIO(content), formats=IMAGE_FORMATS)
            except (ValueError, OSError, PIL.Image.DecompressionBombError):
                problem = f"this is no {field.column.type} file in base64; send its content, not its name"
                raise BadRecords(Fault(index, field.name, problem)) from None
            paths[field.name] = folder / f"record-{index}-field-{place}"
            paths[field.name].write_bytes(content)
        return record | {name: str(path) for name, path in paths.items()}

    def fault(self, mistake: Mistake, count: int) -> Fault:
        """The record and the field that a mistake in a request of `count` records is about, if it tells."""
        is_for_run_files = "`data." in mistake.fix  # a client cannot follow such a remedy
        text = mistake.problem if is_for_run_files else f"{mistake.problem}; {mistake.fix}"
        if file := re.search(r"record-(\d+)-field-(\d+)$", mistake.place):
            return Fault(int(file[1]), self.fields[int(file[2])].name, text)
        record = 0 if count == 1 else None
        with suppress(ValueError):
            record = int(mistake.place.rpartition(":")[2]) - 1
        named = [each.name for each in self.fields if f"`{each.name}`" in mistake.problem]
        return Fault(
            record, max(named, key=lambda name: mistake.problem.rindex(f"`{name}`"), default=None), text
        )


def _looked_up(record: Mapping[str, Any], name: str) -> Any:
    """As in a file, letter case does not matter, and `a.b` may be a field of a nested record."""
    if name in record:
        return record[name]
    for key, value in record.items():
        if folded(key) == folded(name):
            return value
        if (
            isinstance(value, dict)
            and name.startswith(f"{key}.")
            and (inner := _looked_up(value, name[len(key) + 1 :])) is not ABSENT
        ):
            return inner
    return ABSENT


def _fits(value: object, field: RecordField) -> bool:
    if (
        isinstance(value, list)
        and field.column is not None
        and any(isinstance(item, list | dict) for item in value)
    ):
        return False
    is_flag = isinstance(value, bool) and "number" in field.json_types
    return (is_flag or json_type(value) in field.json_types) and not (
        isinstance(value, float) and math.isinf(value)
    )
