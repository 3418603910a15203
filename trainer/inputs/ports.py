"""The inputs of an exported model: what each takes, and how rows are fed to it."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from layers.export.builder import OnnxBuilder
from layers.shapes import Shape
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Category, ColumnType
from trainer.data.rows import Array, Field, Ragged, Rows
from trainer.readers.tables.cells.labels import MISSING_MARKS, WORDLIKE_MARKS, LabelReader

EXAMPLE_STEPS = 3
"""The length of every sequence in an exported model's example. One length for all suits aligned inputs too."""
ZEROS = ("", ".0", ".00", ",0", ",00")
LETTER_CASES = (str.lower, str.capitalize, str.title, str.upper)
TRUTHS = tuple(case(word) for word in ("true", "false") for case in LETTER_CASES)


@dataclass(frozen=True)
class Port:
    """One input of an exported model."""

    name: str
    dtype: str
    shape: Shape
    """The shape of one sample, with `None` first if samples differ in length."""
    meaning: str
    """What a caller must feed, in words, for the exported model's documentation."""
    read: Callable[[Rows], Field]
    """A function that takes this input's values from rows, as a caller would feed them."""
    example: Any = None
    """One sample to show in an example call, or `None` if zeros will do."""
    token_pattern: str | None = None
    """For a text input, the regular expression with which the caller finds the tokens."""
    tokenizer: str | None = None
    """For a text input, the tokenizer with which the caller encodes texts, as the `tokenizers` library writes it."""
    lengths: str | None = None
    """For a ragged input that is in an ONNX graph, the name of the input that takes the samples' lengths."""

    def declare(self, graph: OnnxBuilder, timeline: str) -> Self:
        """Add this input to an ONNX graph. Returns the port under the name it got, since its own may be taken."""
        shape: list[int | str] = ["batch", *(size or f"{timeline}.time" for size in self.shape)]
        name = graph.input(self.name, self.dtype, shape, f"`{self.name}`: {self.meaning}")
        if None not in self.shape:
            return replace(self, name=name)
        meaning = f"how many steps of each sample of `{name}` are real; those after them may hold anything"
        return replace(self, name=name, lengths=graph.input(f"{name}.lengths", "int32", ["batch"], meaning))

    def to_feeds(self, field: Field) -> dict[str, Array]:
        """Turn samples from `read` into the arrays that ONNX Runtime takes.

        Sequences are padded, and their lengths added.
        """
        if not isinstance(field, Ragged):
            return {self.name: field.astype(self.dtype)}
        is_real = np.arange(field.lengths.max()) < field.lengths[:, None]
        gap = {"O": "", "f": np.nan, "u": 255}.get(np.dtype(self.dtype).kind, -1)
        padded = np.full(is_real.shape + field.values.shape[1:], gap, self.dtype)
        padded[is_real] = field.values
        return {self.name: padded, str(self.lengths): field.lengths.astype(np.int32)}


@dataclass(frozen=True)
class CellReading:
    """How `predict` reads the cells of a file. An exported model must read its inputs in the same way."""

    types: Mapping[str, ColumnType]
    format: TableFormat

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers that `data.format.missing` lists as marks of a missing value."""
        return list(_parse_numbers(self.format.missing))

    def codes(self, name: str, known: Sequence[str], encode: Callable[[pl.Series], Array]) -> dict[str, int]:
        """Map each spelling of a field's `known` labels to its code, leaving out those with the unknown code, 0.

        `encode` turns labels, as `predict` reads them, into codes.
        """
        cells, labels = self._list_spellings(name, known)
        return {cell: int(code) for cell, code in zip(cells, encode(labels), strict=True) if code}

    def _list_spellings(self, name: str, known: Sequence[str]) -> tuple[pl.Series, pl.Series]:
        """List the likely spellings of a field's labels, and the label that `predict` reads in each.

        An exported model can only look strings up, so every spelling must be listed.
        """
        kind = self.types.get(name)
        if not isinstance(kind, Category):
            return pl.Series(known, dtype=pl.String), pl.Series(known, dtype=pl.String)
        stems = {*self.format.missing, "0", "1", *filter(None, map(_shorten_number, kind.spellings))}
        spellings = {"", *known, *MISSING_MARKS, *WORDLIKE_MARKS, *TRUTHS}
        spellings.update(unicodedata.normalize("NFD", label) for label in known)
        if not kind.match_case:
            spellings.update(case(label) for label in known for case in LETTER_CASES)
        spellings.update(stem + zeros for stem in stems for zeros in ZEROS)
        cells = pl.Series(sorted(spellings))
        return cells, LabelReader(kind, self.format)(cells.replace("", None))


@dataclass(frozen=True)
class OnnxInputs(CellReading):
    """The ONNX graph that an encoder writes to, with the rules by which `predict` reads cells."""

    graph: OnnxBuilder

    def look_up(
        self, port: Port, name: str, known: Sequence[str], encode: Callable[[pl.Series], Array]
    ) -> str:
        """Write the operator that turns each string at a port into its code, and return the name of the result."""
        table = self.codes(name, known, encode) or {"": 0}
        entries = {"keys_strings": list(table), "values_int64s": list(table.values())}
        return self.graph.node("LabelEncoder", port.name, default_int64=0, **entries)


def _parse_numbers(marks: Sequence[str]) -> Iterator[float]:
    """Yield the value of each mark that is a number, with a decimal point or comma."""
    for mark in marks:
        with suppress(ValueError):
            yield float(mark.replace(",", "."))


def _shorten_number(spelling: str) -> str | None:
    """Spell a number at its shortest, or return `None` for text that is no number.

    >>> _shorten_number("007"), _shorten_number("2,50"), _shorten_number("3.0"), _shorten_number("None")
    ('7', '2.5', '3', None)
    """
    return next((repr(number).removesuffix(".0") for number in _parse_numbers([spelling])), None)
