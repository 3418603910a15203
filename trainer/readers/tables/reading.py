"""Reading a training table to learn its column types, and later tables with those types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from types import MappingProxyType

import polars as pl

from trainer.config.table_format import TableFormat
from trainer.data.column_types import Category, ColumnType, Date, Number, RawText, Tokens, Vector
from trainer.data.rows import Sampling
from trainer.data.table import Table
from trainer.readers.tables.cells.columns import collect_columns
from trainer.readers.tables.cells.conversion import Converter
from trainer.readers.tables.cells.plain_numbers import PlainNumbers
from trainer.readers.tables.counters import is_row_counter
from trainer.readers.tables.files.headerless import Omissions
from trainer.readers.tables.files.opening import RawTable, TableSource, open_table
from trainer.readers.tables.files.table_file import trim_cells
from trainer.readers.tables.inference import are_whole
from trainer.readers.tables.learning import ColumnLearner, LearntColumn
from trainer.readers.tables.sampling import Selection, read_within_bound

CHUNK_BYTES = 32 << 20
CELL_OVERHEAD_BYTES = 16
EVERY_ROW = Selection()


@dataclass(frozen=True)
class LearntTable:
    table: Table
    types: dict[str, ColumnType]
    """The type of each column of the frame, in file order."""
    left_out: dict[str, str]
    """Columns that a network could learn nothing from, with the reason.

    An identifier whose values repeat is also in the frame, as a category, so that rows can be grouped by it.
    """
    evidence: dict[str, str]
    """For each column whose type is not plain from its cells, the rule that decided it."""
    sampling: Sampling | None = None
    """Set if `table` is only a sample of the source."""


def learn_table(
    source: TableSource,
    *,
    targets: Sequence[str],
    declared: Mapping[str, str],
    required: Sequence[str],
    ignore: Sequence[str],
    format: TableFormat,
    known: Mapping[str, ColumnType] = MappingProxyType({}),
    selection: Selection = EVERY_ROW,
) -> LearntTable:
    """Read the `selection` of a table, inferring each type that is neither `declared` nor `known` from an earlier run.

    Every column named here must exist, in any letter case, and comes back under the spelling given.
    Targets and declared, known or required columns are never left out.
    """
    named = dict.fromkeys([*targets, *declared, *known, *required])
    raw = selection.open(lambda: open_table(source, named | dict.fromkeys(ignore), (), format))
    ignored = set(ignore).difference(targets, required)
    names = [name for name in raw.header if name not in ignored]
    learn = partial(_learn_columns, raw, targets, declared, known, named)
    learnt, sampling = read_within_bound(raw, names, selection, learn, targets)
    if sampling is None:
        return learnt
    # Only now are the targets' types known. The rare values of a quantity are its tails, and would skew its scale.
    with_labels = [name for name in targets if not isinstance(learnt.types[name], Number)]
    table = learnt.table.filter(pl.Series(~sampling.flag_added(learnt.table, but_for=with_labels)))
    return replace(learnt, table=table, sampling=sampling)


def _learn_columns(
    raw: RawTable,
    targets: Sequence[str],
    declared: Mapping[str, str],
    known: Mapping[str, ColumnType],
    named: Collection[str],
    chunks: Iterator[Table],
) -> LearntTable:
    first = next(chunks)
    names, converter = first.frame.columns, Converter(raw, first.frame, raw.format)
    learner = ColumnLearner(converter, raw.declared_types)
    expected = {name: type.type for name, type in raw.declared_types.items()}
    expected |= dict.fromkeys(targets, "category") | dict(declared) | {n: t.type for n, t in known.items()}
    maybe_numbers = {name for name in names if expected.get(name, "number") == "number"}
    plain = PlainNumbers(maybe_numbers, converter.marks, converter.numbers.chosen)
    rows, columns = collect_columns(chain([first], chunks), names, plain)
    learnt, lists = {}, []
    for column in columns:
        name = column.name
        if name in known:
            learnt[name] = LearntColumn(known[name], converter.convert(column, known[name]))
            continue
        learnt[name] = learner.learn(
            column, declared.get(name), is_target=name in targets, is_named=name in named
        )
        if isinstance(learnt[name].type, Vector) and name not in declared:
            lists.append(column)
    for column in lists:
        if _are_word_tags(learnt[column.name], learnt.values()):
            tags = converter.convert(column, Tokens())
            learnt[column.name] = LearntColumn(
                Tokens(), tags, "a whole number for each word of another column"
            )
    answers = [values for name in targets if (values := learnt[name].values) is not None]
    for name, each in learnt.items():
        if each.may_count_rows and each.values is not None and is_row_counter(each.values, answers):
            learnt[name] = LearntColumn(each.type, None, left_out="it numbers the rows")
    kept = {name: column for name, column in learnt.items() if column.values is not None}
    types = _add_notation({name: column.type for name, column in kept.items()}, converter)
    return LearntTable(
        replace(rows, frame=pl.DataFrame([column.values for column in kept.values()])),
        {name: known.get(name, type) for name, type in types.items()},
        left_out={name: column.left_out for name, column in learnt.items() if column.left_out},
        evidence={name: column.evidence for name, column in kept.items() if column.evidence},
    )


def read_table(
    source: TableSource,
    types: Mapping[str, ColumnType],
    *,
    optional: Collection[str] = (),
    keep_blank_rows: bool = False,
    omissions: Omissions = (),
    format: TableFormat,
    selection: Selection = EVERY_ROW,
) -> Iterator[Table]:
    """Yield the columns in `types`, converted, in chunks of bounded size. The table may lack those in `optional`."""
    untrimmed = [name for name, type in types.items() if isinstance(type, RawText)]
    opening = format.clone(trim=False) if untrimmed else format
    raw = selection.open(lambda: open_table(source, types, optional, opening, omissions))
    header = set(raw.header)
    present = {name: type for name, type in types.items() if name in header}

    def convert(chunks: Iterator[Table]) -> Iterator[Table]:
        if untrimmed and format.trim:
            chunks = (replace(each, frame=_trim_others(each.frame, untrimmed)) for each in chunks)
        return _convert_chunks(raw, present, format, chunks)

    if selection.most_cells is None:
        yield from convert(selection.read_chunks(raw, list(present), keep_blank_rows=keep_blank_rows))
        return
    tables, sampling = read_within_bound(raw, list(present), selection, lambda chunks: list(convert(chunks)))
    if sampling is not None:
        tables[-1] = replace(tables[-1], notes=[*tables[-1].notes, _describe_sample(tables, sampling)])
    yield from tables


def _convert_chunks(
    raw: RawTable, types: Mapping[str, ColumnType], format: TableFormat, chunks: Iterator[Table]
) -> Iterator[Table]:
    witnesses = [name for name, type in types.items() if isinstance(type, Number | Date)]
    numbers = {name: type for name, type in types.items() if isinstance(type, Number)}
    converter = None
    for run in gather_runs(chunks):
        if converter is None:
            follows_training = format.notation == "training"
            converter = Converter(raw, run[0].frame[witnesses], format, follows_training=follows_training)
            converter.settle_decimal_marks(numbers)
        plain = PlainNumbers(numbers, converter.marks, converter.numbers.chosen)
        rows, columns = collect_columns(run, list(types), plain)
        values = []
        for column in columns:
            type = types[column.name]
            read = converter.convert(column, type)
            # Chunks differ in labels.
            values.append(read.cast(pl.String) if isinstance(type, Category) else read)
        yield replace(rows, frame=pl.DataFrame(values))


def _describe_sample(tables: Sequence[Table], sampling: Sampling) -> str:
    drawn = sum(len(table.lines) for table in tables)
    return (
        f"only {drawn:,} of the {sampling.rows:,} rows are scored, drawn at random; "
        "`data.cells_in_memory=null` scores all, if they fit in memory"
    )


def _trim_others(frame: pl.DataFrame, untrimmed: Collection[str]) -> pl.DataFrame:
    return frame.with_columns(
        trim_cells(pl.DataFrame([each for each in frame if each.name not in untrimmed]))
    )


def _are_word_tags(vectors: LearntColumn, columns: Collection[LearntColumn]) -> bool:
    """Whether a column of vectors is really tags: whole numbers, one for each token of another column."""
    if vectors.values is None or not are_whole(vectors.values.explode()):
        return False
    tokens = [each.values for each in columns if isinstance(each.type, Tokens) and each.values is not None]
    return any((words.list.len() == vectors.values.list.len()).all() for words in tokens)


def _add_notation(types: dict[str, ColumnType], converter: Converter) -> dict[str, ColumnType]:
    """Store in each number and date type the notation that the file has shown. Call this once all columns are read."""
    decimal, day_first = converter.numbers.make_lookup(), converter.dates.make_lookup()
    noted = dict(types)
    for name, type in types.items():
        if isinstance(type, Number):
            noted[name] = type.model_copy(update={"decimal": decimal(name), "separator": converter.separator})
        elif isinstance(type, Date):
            noted[name] = type.model_copy(update={"day_first": day_first(name)})
    return noted


def gather_runs(chunks: Iterator[Table]) -> Iterator[list[Table]]:
    """Group chunks into lists of about `CHUNK_BYTES`. More rows are likelier to show the decimal mark or date order."""
    for first in chunks:
        run, size = [first], _estimate_bytes(first.frame)
        while size < CHUNK_BYTES and (chunk := next(chunks, None)):
            run.append(chunk)
            size += _estimate_bytes(chunk.frame)
        yield run


def _estimate_bytes(frame: pl.DataFrame) -> float:
    return frame.estimated_size() + CELL_OVERHEAD_BYTES * frame.height * frame.width
