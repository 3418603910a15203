"""Opening a table of any format, in one file or several, as named columns."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from zipfile import BadZipFile

import polars as pl

from layers.errors import InputError, listing, nearest
from trainer.config.table_format import TableFormat
from trainer.data.column_types import ColumnType
from trainer.data.table import LINES_PER_FILE, Table
from trainer.readers.tables.files.arff.table import open_arff
from trainer.readers.tables.files.compression import COMPRESSED_SUFFIXES
from trainer.readers.tables.files.data_rows import read_data_rows
from trainer.readers.tables.files.delimited import open_delimited
from trainer.readers.tables.files.frames import open_frame, open_parquet
from trainer.readers.tables.files.header import MissingColumns, fold_name, name_columns
from trainer.readers.tables.files.headerless import GivenColumns, Omissions, starts_with_data
from trainer.readers.tables.files.json_records import open_json
from trainer.readers.tables.files.parts import SUFFIXES, TEXT_SUFFIXES, Part, detect_format, find_parts
from trainer.readers.tables.files.table_file import RowBlock, TableFile
from trainer.readers.tables.files.text_files import TextFile
from trainer.readers.tables.files.workbooks import open_workbook

TableSource = Path | Sequence[Path] | pl.DataFrame | Table
"""Where a table comes from: paths of files, folders of parts or patterns; a frame; or what another reader has read."""

OPENERS: dict[str, Callable[[Path, Collection[str], TableFormat], TableFile]] = {
    "delimited": open_delimited,
    "json": open_json,
    "parquet": open_parquet,
    "workbook": open_workbook,
    "arff": open_arff,
}
HEADERLESS_OPENERS = {"delimited": open_delimited, "workbook": open_workbook}
"""The openers of the formats in which a file may lack a header."""
HEADERLESS_FIX = "if it has no header, name its columns in `data.format.columns`"
CONLL_FIX = "if it is a CoNLL file, train with `data.conll: true`"
READING_ERRORS = (
    *(OSError, EOFError, UnicodeError, RecursionError, zlib.error, BadZipFile),
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


@dataclass(frozen=True)
class RawTable:
    """An opened table. Its cells are trimmed text, or keep the dtype that they have in their file."""

    source: str
    files: Sequence[TableFile]
    """The table's files, with their headers respelt to agree with each other."""
    paths: Sequence[str]
    """The path of each file. A frame in memory has none."""
    optional: Collection[str]
    format: TableFormat
    reopen: Callable[[], "RawTable"] | None = None
    """Opens the table's files again, to read them once more. A table in memory has none."""

    @property
    def height(self) -> int | None:
        """The number of rows, if every file tells it without being read."""
        heights = [file.height for file in self.files if file.height is not None]
        return sum(heights) if len(heights) == len(self.files) else None

    @cached_property
    def header(self) -> list[str]:
        return list(dict.fromkeys(name for file in self.files for name in file.header))

    @property
    def separator(self) -> str | None:
        return self.files[0].separator

    @property
    def stored_numbers(self) -> set[str]:
        """The columns that some file stores as numbers and not as text, so that their points are decimal points."""
        return {file.header[position] for file in self.files for position in file.stored_numbers}

    @property
    def zones(self) -> dict[str, str]:
        """The time zone of each datetime column that a file stores with one, by column name."""
        return {file.header[position]: zone for file in self.files for position, zone in file.zones.items()}

    @cached_property
    def declared_types(self) -> dict[str, ColumnType]:
        """The type of each column for which a file declares one, by column name. The first such file decides."""
        return {
            file.header[position]: type
            for file in reversed(self.files)
            for position, type in file.declared_types.items()
        }

    def read_chunks(self, names: Sequence[str], *, keep_blank_rows: bool = False) -> Iterator[Table]:
        """Read the columns called `names` in chunks of rows. The last chunk carries the notes. Call this only once.

        Blank rows at the end of a text file or sheet are dropped even with `keep_blank_rows`.
        """
        return _read_ahead(self._generate_chunks(self._unify_schema(names), keep_blank_rows))

    def _generate_chunks(self, schema: Mapping[str, pl.DataType], keep_blank_rows: bool) -> Iterator[Table]:
        counts: Counter[str] = Counter()
        latest = None
        for index, file in enumerate(self.files):
            positions = {name: position for position, name in enumerate(file.header) if name in schema}
            with report_unreadable(file.source):
                for rows in read_data_rows(
                    file, list(positions.values()), self.format, keep_blank_rows, counts
                ):
                    if latest:
                        yield latest
                    frame = _conform_to_schema(rows.frame, positions, schema)
                    latest = Table(frame, self.source, rows.lines + index * LINES_PER_FILE, self.paths)
        if latest is None:
            raise InputError("the table has no rows", fix="add some below the header", place=self.source)
        notes = [note for file in self.files for note in file.notes]
        notes += [f"{what}: {count:,}" for what, count in counts.items() if count]
        yield replace(latest, notes=notes)

    def _unify_schema(self, names: Sequence[str]) -> dict[str, pl.DataType]:
        """Choose for each column a dtype that holds its values from every file."""
        found: dict[str, dict[pl.DataType, str]] = {name: {} for name in names}
        for file in self.files:
            for name, dtype in zip(file.header, file.dtypes, strict=True):
                if name in found:
                    found[name].setdefault(dtype, file.source)
        for file in self.files:
            if not file.omits_empty_columns and (absent := found.keys() - {*file.header, *self.optional}):
                name = min(absent)
                raise InputError(
                    f"this file has no column `{name}`, but {next(iter(found[name].values()))} has",
                    fix="give every file the same columns, or train with it in `data.ignore`",
                    place=file.source,
                )
        return {name: _find_common_dtype(name, sources) for name, sources in found.items()}


def open_table(
    source: TableSource,
    wanted: Collection[str],
    optional: Collection[str],
    format: TableFormat,
    omissions: Omissions = (),
) -> RawTable:
    """Open a table, and check that it has the `wanted` columns, except any that are `optional`.

    Columns that match a wanted name take its spelling. `omissions` apply to a file that has no header.
    """
    name = describe_source(source)
    if isinstance(source, pl.DataFrame):
        with report_unreadable(name):
            opened = [open_frame(source.lazy(), name, wanted, format)]
    elif isinstance(source, Table):
        with report_unreadable(name):
            file = open_frame(source.frame.lazy(), name, wanted, format, source.lines)
        opened = [replace(file, notes=source.notes)]
    else:
        paths = [source] if isinstance(source, Path) else source
        parts = {part.path: part for path in paths for part in find_parts(path)}
        opened = [_open_part(part, wanted, format, omissions) for part in parts.values()]
    files = _unify_headers([file for file in opened if file.header], wanted)
    if not files:
        raise InputError("the table is empty", fix="give it a header and some rows", place=name)
    if isinstance(source, Table):
        places = source.files
    else:
        places = [] if isinstance(source, pl.DataFrame) else [file.source for file in files]
    is_in_memory = isinstance(source, Table | pl.DataFrame)
    reopen = None if is_in_memory else partial(open_table, source, wanted, optional, format, omissions)
    table = RawTable(name, files, places, optional, format, reopen)
    if missing := [column for column in wanted if column not in table.header and column not in optional]:
        is_unnamed = bool(places) and set(wanted).isdisjoint(table.header) and not format.columns
        fix = _explain_unnamed_columns(opened[0], missing) if is_unnamed else ""
        raise MissingColumns(missing, table.header, name, fix)
    return table


def _explain_unnamed_columns(file: TableFile, missing: Sequence[str]) -> str:
    """The remedy for a file whose header seems to be a row of data, or "" for any other file."""
    with report_unreadable(file.source):
        if detect_format(Path(file.source)) not in HEADERLESS_OPENERS or not starts_with_data(file):
            return ""
    fixes = [f"its first row looks like data: {HEADERLESS_FIX}"]
    if {"tokens", "tags"}.intersection(missing) and file.separator in ("\t", " "):
        fixes.append(CONLL_FIX)
    if len(missing) == 1 and (near := nearest(missing[0], file.header)):
        fixes.append(f"or did you mean `{near}`?")
    return "; ".join(fixes)


def find_guessed_file(paths: Iterable[Path], format: TableFormat) -> TextFile | None:
    """Find the first text file whose encoding has to be guessed.

    Unreadable files are skipped, and reported when read.
    """
    for path in paths:
        with suppress(InputError, *READING_ERRORS):
            if (
                _choose_format(path, format) in TEXT_SUFFIXES
                and (file := TextFile.open(path, None)).is_guessed
            ):
                return file
    return None


def describe_source(source: TableSource) -> str:
    if isinstance(source, pl.DataFrame):
        return "frame"
    if isinstance(source, Table):
        return source.source
    first, *others = [source] if isinstance(source, Path) else source
    return f"{first} and {len(others)} more" if others else str(first)


def _choose_format(path: Path, format: TableFormat) -> str | None:
    """The format that a file's name shows. With `data.format.columns`, one such as `iris.data` is delimited text."""
    return detect_format(path) or ("delimited" if format.columns else None)


def _open_part(part: Part, wanted: Collection[str], format: TableFormat, omissions: Omissions) -> TableFile:
    with report_unreadable(str(part.path)):
        part.path.open("rb").close()  # so that every format reports an absent or forbidden file alike
        if not (kind := _choose_format(part.path, format)):
            plain = [
                each for ends in SUFFIXES.values() for each in ends if not each.endswith(COMPRESSED_SUFFIXES)
            ]
            fix = f"end its name in one of {listing(plain)}; {HEADERLESS_FIX}; {CONLL_FIX}"
            raise InputError("this is not a known kind of table", fix=fix, place=str(part.path))
        if kind in HEADERLESS_OPENERS and (given := GivenColumns.of(format, omissions)):
            file = HEADERLESS_OPENERS[kind](part.path, wanted, format, given)
        else:
            file = OPENERS[kind](part.path, wanted, format)
    partition = {name: value for name, value in part.partition.items() if name not in file.header}
    return _add_constant_columns(file, partition) if partition and file.header else file


def _add_constant_columns(file: TableFile, constants: Mapping[str, str | None]) -> TableFile:
    values = dict(enumerate(constants.values(), len(file.header)))

    def read(block: RowBlock, positions: Sequence[int]) -> pl.DataFrame:
        own = [position for position in positions if position not in values]
        added = [
            pl.repeat(values[position], len(block.lines), dtype=pl.String, eager=True).alias(str(position))
            for position in positions[len(own) :]
        ]
        return block.read(own).hstack(added) if own else pl.DataFrame(added)

    return replace(
        file,
        header=[*file.header, *constants],
        dtypes=[*file.dtypes, *(pl.String() for _ in constants)],
        blocks=(replace(block, read=partial(read, block)) for block in file.blocks),
    )


def _unify_headers(files: Sequence[TableFile], wanted: Collection[str]) -> list[TableFile]:
    """Spell each column as in `wanted`, or else as in the first file that has it."""
    known: set[str] = set()
    named = []
    for file in files:
        names = name_columns(file.header, wanted, file.source)
        unmatched = {fold_name(name): name for name in known.difference(names)}
        header = [name if name in known else unmatched.pop(fold_name(name), name) for name in names]
        known.update(header)
        named.append(replace(file, header=header))
    return named


def _find_common_dtype(name: str, sources: Mapping[pl.DataType, str]) -> pl.DataType:
    dtypes = [dtype for dtype in sources if dtype != pl.Null]
    if len(dtypes) < 2:
        return dtypes[0] if dtypes else pl.String()
    lists = [dtype for dtype in dtypes if dtype.is_nested()]
    if lists and lists != dtypes:
        problem = f"`{name}` holds lists in this file, but not in all the others"
        raise InputError(problem, fix="save it in the same way in each", place=sources[lists[0]])
    if lists or all(dtype.is_numeric() for dtype in dtypes):
        empty = [pl.DataFrame(schema={"values": dtype}) for dtype in dtypes]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    return pl.String()


def _conform_to_schema(
    frame: pl.DataFrame, positions: Mapping[str, int], schema: Mapping[str, pl.DataType]
) -> pl.DataFrame:
    """Name a file's columns, and bring them to the table's order and dtypes."""
    columns = []
    for name, dtype in schema.items():
        values = frame[str(positions[name])] if name in positions else pl.repeat(None, len(frame), eager=True)
        columns.append((values if values.dtype == dtype else values.cast(dtype)).alias(name))
    return pl.DataFrame(columns)


def _read_ahead(chunks: Iterator[Table]) -> Iterator[Table]:
    """Parse the next chunk in a thread while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, chunks, None)
        while chunk := pending.result():
            pending = pool.submit(next, chunks, None)
            yield chunk


@contextmanager
def report_unreadable(source: str) -> Iterator[None]:
    """Within the block, a failure to read or unpack the file `source` becomes an `InputError`."""
    try:
        yield
    except READING_ERRORS as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if isinstance(error, pl.exceptions.PanicException):  # its text speaks only of polars' insides
            reason = "its content is damaged"
        fix = "check the path, and that the file is whole and in the format that its name says"
        raise InputError(f"cannot be read: {reason}", fix=fix, place=source) from None
