"""Converting a request's JSON records to rows, by the rules of `predict`. No value is ever treated as a file path."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from pydantic_core import from_json

from layers.errors import Mistake
from trainer.data.column_types import Category
from trainer.data.rows import Rows
from trainer.data.table import Table, as_line_numbers
from trainer.dataset.abilities import TakesFuture
from trainer.dataset.row_loader import RowLoader
from trainer.inference.model import Model
from trainer.inputs.abilities import ScreensUploads
from trainer.readers.in_memory import as_source
from trainer.readers.tables.cells.labels import LabelReader
from trainer.readers.tables.files.header import fold_name
from trainer.readers.tables.files.table_file import choose_padding
from trainer.serving.fields import RecordField, json_type, list_record_fields
from trainer.serving.refusals import FAULTS_SHOWN, TOO_LARGE, UNPROCESSABLE, Fault, Refusal

MOST_RECORDS = 10_000
ITEM_SEPARATORS = " ,;\t\n"
ABSENT = object()

Record = dict[str, Any]


def parse_records(body: bytes, *, takes_future: bool) -> tuple[list[object], list[object] | None]:
    """Parse a body into its records, and those of `future` if it is an object with a `history` and a `future`."""
    try:  # this parser stops at 200 levels of nesting
        records, future = from_json(body, allow_inf_nan=False, cache_strings="keys"), None
    except ValueError as error:
        raise Refusal(UNPROCESSABLE, Fault(f"the body is not JSON of at most 200 levels: {error}")) from None
    if takes_future and isinstance(records, dict) and records.keys() == {"history", "future"}:
        records, future = records["history"], records["future"]
    if not isinstance(records, list) or not isinstance(future, list | None):
        other = ', or an object with the two lists "history" and "future"' if takes_future else ""
        raise Refusal(UNPROCESSABLE, Fault(f"the body must be a list of records, also for one{other}"))
    if len(records) + len(future or ()) > MOST_RECORDS:
        raise Refusal(TOO_LARGE, Fault(f"a request may have at most {MOST_RECORDS:,} records"))
    return records, future


class RequestReader:
    """Checks a request's records against one model's fields, and reads them as rows."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.layout = model.loader.record_layout(model.encoding)
        self.fields = list_record_fields(self.layout, model.encoding.treatments())
        self.file_count = sum(each.is_media for each in self.fields)
        """How many fields of a record are images or sounds."""
        self.takes_future = isinstance(model.loader, TakesFuture)
        self._folded_names = {each.name: fold_name(each.name) for each in self.fields}
        encoding, data = model.encoding, model.config.data
        self._id, self._padding = encoding.id_column(data), choose_padding(data.format)
        self._labels = {
            each.name: LabelReader(each.column, data.format)
            for each in self.fields
            if isinstance(each.column, Category)
        }
        are_scalars = all(
            each.column and (each.column.type in ("number", "category") or each.name == self._id)
            for each in self.fields
        )
        self._is_one_each = isinstance(model.loader, RowLoader) and not self.layout.sample_ids
        self._screens = {each.name: each for each in encoding.inputs if isinstance(each, ScreensUploads)}
        is_table = self._is_one_each and not encoding.combined
        self._has_shortcut = (
            are_scalars and is_table and not data.format.missing and self._id not in encoding.types
        )

    def checked(self, records: Sequence[object], check: Callable[[], None]) -> list[Record]:
        """Give the records with only the model's fields, under their names in training.

        Raises `Refusal` if a field is missing or has a JSON type that it does not take. `check` is called between
        records.
        """
        faults: list[Fault] = []
        checked = []
        for index, record in enumerate(records):
            check()
            checked.append(dict(self._read_cells(index, record, faults)))
            if len(faults) >= FAULTS_SHOWN:
                break
        if faults:
            raise Refusal(UNPROCESSABLE, *faults)
        return checked

    def _read_cells(self, index: int, record: object, faults: list[Fault]) -> Iterator[tuple[str, Any]]:
        """The name and value of each of the model's fields in one record. What is wrong is appended to `faults`."""
        if not isinstance(record, dict):
            faults.append(Fault("a record must be a JSON object", index))
            return
        values = _look_up(record, self._folded_names)
        for field in self.fields:
            value = values.get(field.name, ABSENT)
            if value is ABSENT and field.is_required:
                faults.append(
                    Fault("it is missing; send null for a value that is not known", index, field.name)
                )
            elif value is not ABSENT and not _fits(value, field):
                faults.append(
                    Fault(f"it takes {' or '.join(field.json_types)}: {field.meaning}", index, field.name)
                )
            elif value is not ABSENT or field.name != self._id:
                yield field.name, None if value is ABSENT else value

    def drop_absent(self, checked: Sequence[Record], given: Sequence[Any]) -> list[Record]:
        """Leave out of checked records each field that none of them was `given`, as a file would lack the column."""
        present = {name for record in given for name in _look_up(record, self._folded_names)}
        return [{name: value for name, value in record.items() if name in present} for record in checked]

    def count_items(self, records: Sequence[Record]) -> int:
        """Count the items of all the records' token lists and vectors. Arrays do not count, since they skip the table
        reader.
        """
        names = [each.name for each in self.fields if each.column and each.takes_lists]
        return sum(_count_items(each[name]) for name in names for each in records)

    def count_samples(self, records: Sequence[Record]) -> int:
        """Count the samples, for a model whose samples have several records each.

        The count may be too high, since ids that are spelt differently may be read as one.
        """
        return len({tuple(str(each[name]) for name in self.layout.sample_ids) for each in records})

    def with_files(self, records: Sequence[Record], folder: Path, check: Callable[[], None]) -> list[Record]:
        """Write the records' images and sounds into `folder`, and give the records with those paths. No client
        chooses a name.
        """
        written = []
        for index, record in enumerate(records):
            check()
            written.append(self._write_files(index, record, folder))
        return written

    def rows(self, records: Sequence[Record], future: Sequence[Record] | None = None) -> list[Rows]:
        """Read checked records as rows, by the rules of `stackfit predict`. `future` are the records of a plan."""
        if self._has_shortcut and (rows := self._build_plain_rows(records)) is not None:
            return [rows]
        source = as_source(list(records), [each.name for each in self.fields if each.column is None])
        parts = list(self.model.read_inputs(source, None if future is None else as_source(list(future))))
        if self._is_one_each and sum(map(len, parts)) != len(records):
            raise Refusal(
                UNPROCESSABLE, Fault("a record reads as a header or a total, and would get no answer")
            )
        return parts

    def _build_plain_rows(self, records: Sequence[Record]) -> Rows | None:
        """Build rows directly, as a fast path for records that hold only numbers and labels.

        Returns `None` if any cell needs the general table reader, which costs a millisecond for each column.
        """
        columns, ids = [], None
        for field in self.fields:
            cells = [record.get(field.name) for record in records]
            given = [cell for cell in cells if cell is not None]
            if is_text := all(isinstance(cell, str) for cell in given):
                cells = [(cell or "").strip(self._padding) or None for cell in cells]
            if field.name in self._labels and is_text:
                columns.append(
                    pl.Series(field.name, list(map(self._labels[field.name].read, cells)), pl.String)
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
        return Rows(
            Table(pl.DataFrame(columns), "frame", as_line_numbers(range(1, len(records) + 1))), ids=ids
        )

    def _write_files(self, index: int, record: Record, folder: Path) -> Record:
        paths = {}
        for place, field in enumerate(self.fields):
            if field.column is None or not field.is_media:
                continue
            try:
                content = base64.b64decode("".join(record[field.name].split()), validate=True)
                if field.name in self._screens:
                    self._screens[field.name].screen_upload(content)
            except OverflowError as error:
                raise Refusal(TOO_LARGE, Fault(str(error), index, field.name)) from None
            except (ValueError, OSError):
                problem = f"this is no {field.column.type} file in base64; send its content, not its name"
                raise Refusal(UNPROCESSABLE, Fault(problem, index, field.name)) from None
            paths[field.name] = folder / f"record-{index}-field-{place}"
            paths[field.name].write_bytes(content)
        return record | {name: str(path) for name, path in paths.items()}

    def fault(self, mistake: Mistake, count: int, future_count: int = 0) -> Fault:
        """Convert an input error into a `Fault` for the response, naming the record and the field where known.

        `count` is the number of records in the request. The last `future_count` of them are those of a plan.
        """
        is_for_run_files = "`data." in mistake.fix  # a client cannot follow such a remedy
        text = mistake.problem if is_for_run_files else f"{mistake.problem}; {mistake.fix}"
        if file := re.search(r"record-(\d+)-field-(\d+)$", mistake.place):
            return Fault(text, int(file[1]), self.fields[int(file[2])].name)
        record = 0 if count == 1 else None
        with suppress(ValueError):
            source, _, line = mistake.place.rpartition(":")
            record = int(line) - 1 + (count - future_count if source == "future" else 0)
        named = [each.name for each in self.fields if f"`{each.name}`" in mistake.problem]
        return Fault(
            text, record, max(named, key=lambda name: mistake.problem.rindex(f"`{name}`"), default=None)
        )


def _look_up(record: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Find a record's values for `names`, which maps each name to its folded form.

    As in a file, letter case does not matter, and `a.b` may be a field of a nested record.
    """
    found = {name: record[name] for name in names if name in record}
    if len(found) == len(names):
        return found
    wanted = set(names.values())
    keys = {plain: key for key in reversed(list(record)) if (plain := fold_name(key)) in wanted}
    found = {name: record[keys[plain]] for name, plain in names.items() if plain in keys} | found
    nested: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for name in names.keys() - found:
        for dot in re.finditer(r"\.", name):
            if isinstance(record.get(outer := name[: dot.start()]), dict):
                nested[outer][name[dot.end() :]] = fold_name(name[dot.end() :])
    for outer, inner in nested.items():
        found = {f"{outer}.{name}": value for name, value in _look_up(record[outer], inner).items()} | found
    return found


def _count_items(cell: list[Any] | str | None) -> int:
    return max(map(cell.count, ITEM_SEPARATORS)) + 1 if isinstance(cell, str) else len(cell or ())


def _holds_only_numbers(items: list[Any]) -> bool:
    """Whether nested lists hold no strings or objects.

    Given a string, NumPy would allocate the size of the longest one for every item.
    """
    while (kinds := set(map(type, items))) == {list}:
        items = list(chain.from_iterable(items))
    return kinds <= {int, float, bool, type(None)}


def _fits(value: object, field: RecordField) -> bool:
    if isinstance(value, list):
        is_flat = {list, dict}.isdisjoint(map(type, value))
        return field.takes_lists and (_holds_only_numbers(value) if field.column is None else is_flat)
    is_flag = isinstance(value, bool) and "number" in field.json_types
    return (is_flag or json_type(value) in field.json_types) and not (
        isinstance(value, float) and math.isinf(value)
    )
