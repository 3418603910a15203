"""Reading a training table to learn its column types, and later tables with those types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from trainer.tables.conversion import Converter
from trainer.tables.inference import identifier_reason
from trainer.tables.learning import ColumnLearner, whole_columns
from trainer.tables.options import TableFormat
from trainer.tables.sources import open_table
from trainer.tables.table import Table
from trainer.tables.types import Category, ColumnType, Date, Number

CHUNK_BYTES = 32 << 20
CELL_OVERHEAD_BYTES = 16


@dataclass(frozen=True)
class LearntTable:
    table: Table
    types: dict[str, ColumnType]
    """The type of each column of the frame, in file order."""
    left_out: dict[str, str]
    """Columns that a network could learn nothing from, with the reason."""


def learn_table(
    source: Path | pl.DataFrame,
    *,
    targets: Sequence[str],
    declared: Mapping[str, str],
    required: Sequence[str],
    ignore: Sequence[str],
    format: TableFormat,
) -> LearntTable:
    """Read a whole table, inferring each type that is not `declared`.

    Every column named here must exist, in any letter case, and comes back under the spelling given.
    Targets and declared or required columns are never left out.
    """
    kept = dict.fromkeys([*targets, *declared, *required])
    raw = open_table(source, kept | dict.fromkeys(ignore), (), format)
    names = [name for name in raw.header if name not in ignore or name in (*targets, *required)]
    first = next(raw.chunks)
    learner = ColumnLearner(Converter(raw, first.frame[names], _folder(source), format), format)
    columns, types, left_out, lines = [], {}, {}, first.lines
    for column in whole_columns(chain([first], raw.chunks), names):
        [name], lines = column.frame.columns, column.lines
        type, values = learner.learn(column, declared.get(name), name in targets)
        if name not in kept and (reason := _reason_to_leave_out(values, type)):
            left_out[name] = reason
        else:
            types[name] = type
            columns.append(values)
    types = {name: learner.with_notation(name, type) for name, type in types.items()}
    return LearntTable(Table(pl.DataFrame(columns), raw.source, lines), types, left_out)


def read_table(
    source: Path | pl.DataFrame,
    types: Mapping[str, ColumnType],
    *,
    optional: Collection[str] = (),
    format: TableFormat,
) -> Iterator[Table]:
    """Yield the `types` columns in chunks of bounded size. Absent `optional` ones are left out."""
    raw = open_table(source, types, optional, format)
    present = {name: type for name, type in types.items() if name in raw.header}
    witnesses = [name for name, type in present.items() if isinstance(type, Number | Date)]
    converter = None
    for chunk in _merged(raw.chunks):
        converter = converter or Converter(raw, chunk.frame[witnesses], _folder(source), format)
        columns = [
            converter.convert(replace(chunk, frame=chunk.frame[name].to_frame()), type)
            for name, type in present.items()
        ]
        yield replace(chunk, frame=pl.DataFrame(columns))


def _folder(source: Path | pl.DataFrame) -> Path:
    """Where the relative paths in a table start from."""
    return source.parent if isinstance(source, Path) else Path()


def _reason_to_leave_out(values: pl.Series, type: ColumnType) -> str | None:
    if not values.count():
        return "it is empty"
    return identifier_reason(values) if isinstance(type, Number | Category) else None


def _merged(chunks: Iterator[Table]) -> Iterator[Table]:
    """Join runs of rows up to `CHUNK_BYTES`: the more rows, the likelier they show the file's notation."""
    for first in chunks:
        run, size = [first], _size(first.frame)
        while size < CHUNK_BYTES and (chunk := next(chunks, None)):
            run.append(chunk)
            size += _size(chunk.frame)
        frame = pl.concat(chunk.frame for chunk in run)
        yield Table(frame, first.source, pl.concat(chunk.lines for chunk in run))


def _size(frame: pl.DataFrame) -> float:
    return frame.estimated_size() + CELL_OVERHEAD_BYTES * frame.height * frame.width
