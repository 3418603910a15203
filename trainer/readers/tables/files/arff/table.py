"""Opening an ARFF file as a table, with dense or sparse rows.

It is parsed here, since SciPy's parser takes neither sparse rows nor strings, and liac-arff's takes no dates.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import polars as pl

from layers.errors import InputError, counted
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Number
from trainer.data.table import as_line_numbers, choose_chunk_rows
from trainer.readers.tables.cells.columns import quote_cell
from trainer.readers.tables.files.arff.attributes import Attribute
from trainer.readers.tables.files.arff.values import MISSING, read_value, split_at_commas, split_pieces
from trainer.readers.tables.files.table_file import RowBlock, TableFile, choose_padding, trim_cells
from trainer.readers.tables.files.text_files import SAMPLE_BYTES, TextFile

MAX_BLOCK_CELLS = 10_000_000
"""A limit for sparse files, whose rows are short to write however many columns they have."""
NOT_PLAIN = re.compile(r"""['"{}%]""")
INDEX = re.compile(r"[0-9]{1,18}")

NumberedLines = Iterator[tuple[int, str]]
Values = Sequence[str | None]


def open_arff(path: Path, wanted: Collection[str], format: TableFormat) -> TableFile:
    file, source = TextFile.open(path, format.encoding), str(path)
    lines = _read_filled_lines(file)
    if (first := next(lines, None)) is None:
        return TableFile.empty(source)
    attributes = _read_header(chain([first], lines), source)
    rows = ArffRows(attributes, source, file.notes, choose_padding(format))
    return TableFile(
        source,
        [each.name for each in attributes],
        [each.dtype for each in attributes],
        rows.read_blocks(lines),
        stored_numbers=[
            position for position, each in enumerate(attributes) if isinstance(each.type, Number)
        ],
        declared_types={position: each.type for position, each in enumerate(attributes)},
        notes=rows.notes,
    )


def _read_filled_lines(file: TextFile) -> NumberedLines:
    """Yield each line that is neither blank nor a comment, with its number."""
    blocks = (block.removesuffix("\n").split("\n") for block in file.read_blocks(SAMPLE_BYTES))
    for number, line in enumerate(chain.from_iterable(blocks), 1):
        if (text := line.strip()) and not text.startswith("%"):
            yield number, text


def _read_header(lines: NumberedLines, source: str) -> list[Attribute]:
    """Read the attributes, and leave `lines` at the first row."""
    attributes: list[Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@relation"):
            continue
        try:
            keyword, *pieces = split_pieces(line)
            if keyword.lower() == "@attribute":
                attributes.append(Attribute.parse(pieces))
            elif keyword.lower() == "@data" and attributes and not pieces:
                return attributes
            else:
                fix = (
                    "write an `@attribute NAME TYPE` line for each column, then a line `@data`, then the rows"
                )
                raise InputError(f"{quote_cell(line)} is out of place in an ARFF header", fix=fix)
        except InputError as error:
            raise _locate(error, f"{source}:{number}") from None
    raise InputError(
        "there is no `@data` line", fix="put one between the attributes and the rows", place=source
    )


def _locate(error: InputError, place: str) -> InputError:
    return InputError.of(replace(mistake, place=place) for mistake in error.mistakes)


class ArffRows:
    """Parses the lines after `@data`. Reading may add to `notes`."""

    def __init__(
        self, attributes: Sequence[Attribute], source: str, notes: Sequence[str], padding: str
    ) -> None:
        self._attributes = attributes
        self._padding = padding
        self._zeros = [each.zero for each in attributes]
        self._source = source
        self._has_weights = False
        self.notes = list(notes)

    def read_blocks(self, lines: NumberedLines) -> Iterator[RowBlock]:
        width = len(self._attributes)
        size = min(choose_chunk_rows(width), max(MAX_BLOCK_CELLS // width, 1))
        while block := list(islice(lines, size)):
            numbers = [number for number, _ in block]
            columns = list(zip(*(self._parse_row(*each) for each in block), strict=True))
            yield RowBlock(as_line_numbers(numbers), partial(self._read_columns, columns, numbers))

    def _read_columns(
        self, columns: Sequence[Values], lines: Sequence[int], positions: Sequence[int]
    ) -> pl.DataFrame:
        cells = trim_cells(
            pl.DataFrame([pl.Series(str(each), columns[each], pl.String) for each in positions]),
            self._padding,
        )
        pairs = zip(positions, cells, strict=True)
        return pl.DataFrame(
            [self._attributes[each].convert(column, lines, self._source) for each, column in pairs]
        )

    def _parse_row(self, number: int, line: str) -> Values:
        if not NOT_PLAIN.search(line) and len(cells := line.split(",")) == len(self._attributes):  # most rows
            # Spaces are part of a value only within quotes.
            return [None if cell == MISSING else cell for cell in map(str.strip, cells)]
        try:
            pieces = self._drop_weight(split_pieces(line), number)
            return self._parse_sparse(pieces) if pieces[0] == "{" else self._parse_dense(pieces)
        except InputError as error:
            raise _locate(error, f"{self._source}:{number}") from None

    def _drop_weight(self, pieces: list[str], number: int) -> list[str]:
        """Drop a weight such as `{2.5}` from the end of a row, and tell the user of the first."""
        if len(pieces) < 5 or (pieces[-3], pieces[-1]) != ("{", "}"):
            return pieces
        if not self._has_weights:
            self._has_weights = True
            self.notes.append(
                f"the weights in braces, as on {self._source}:{number}, are not used; "
                "to use them, make them an attribute and name it in `data.weight`"
            )
        return pieces[:-4] if pieces[-4] == "," else pieces[:-3]

    def _parse_dense(self, pieces: list[str]) -> Values:
        groups, width = split_at_commas(pieces), len(self._attributes)
        if len(groups) == width:
            return list(map(read_value, groups))
        # Weka also parts values at spaces and tabs, and passes over spare commas.
        if len(words := [piece for piece in pieces if piece != ","]) == width:
            return [read_value([word]) for word in words]
        raise InputError(
            f"the header declares {counted(width, 'attribute')} but this row has {counted(len(groups), 'value')}",
            fix="write `?` for a missing value, and quote a value that holds a comma or a `%`",
        )

    def _parse_sparse(self, pieces: list[str]) -> Values:
        if pieces[-1] != "}":
            raise InputError("this sparse row does not end in `}`", fix="close it on this line")
        given: dict[int, str | None] = {}
        for index, *value in filter(None, split_at_commas(pieces[1:-1])):
            if not (value and INDEX.fullmatch(index)):
                fix = "write the attribute's index and then its value, as in `{0 1.5, 3 red}`"
                raise InputError(
                    f"{quote_cell(' '.join([index, *value]))} is no entry of a sparse row", fix=fix
                )
            if int(index) >= len(self._zeros):
                fix = f"count the attributes from 0 to {len(self._zeros) - 1}"
                raise InputError(f"there is no attribute {index}", fix=fix)
            if int(index) in given:
                raise InputError(f"attribute {index} has two values", fix="keep one")
            given[int(index)] = read_value(value)
        row = self._zeros.copy()
        for position, cell in given.items():
            row[position] = cell
        return row
