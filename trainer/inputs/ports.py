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
"""The same for every example, since sequences may be aligned."""
ZEROS = ("", ".0", ".00", ",0", ",00")
LETTER_CASES = (str.lower, str.capitalize, str.title, str.upper)
TRUTHS = tuple(case(word) for word in ("true", "false") for case in LETTER_CASES)


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    shape: Shape
    meaning: str
    read: Callable[[Rows], Field]
    example: Any = None
    """One sample, or `None` if zeros will do."""
    token_pattern: str | None = None
    """For text, which the caller splits with this regular expression."""
    tokenizer: str | None = None
    """For text, which the caller encodes with this tokenizer of the `tokenizers` library."""
    lengths: str | None = None
    """Once declared, for a ragged input: the name of its companion."""

    def declared(self, graph: OnnxBuilder, timeline: str) -> Self:
        """Add it to the graph, under another name if its own is taken."""
        shape: list[int | str] = ["batch", *(size or f"{timeline}.time" for size in self.shape)]
        name = graph.input(self.name, self.dtype, shape, f"`{self.name}`: {self.meaning}")
        if None not in self.shape:
            return replace(self, name=name)
        meaning = f"how many steps of each sample of `{name}` are real; those after them may hold anything"
        return replace(self, name=name, lengths=graph.input(f"{name}.lengths", "int32", ["batch"], meaning))

    def fed(self, field: Field) -> dict[str, Array]:
        """What `read` gave, or some of its samples, as ONNX Runtime takes it."""
        if not isinstance(field, Ragged):
            return {self.name: field.astype(self.dtype)}
        is_real = np.arange(field.lengths.max()) < field.lengths[:, None]
        gap = {"O": "", "f": np.nan}.get(np.dtype(self.dtype).kind, -1)
        padded = np.full(is_real.shape + field.values.shape[1:], gap, self.dtype)
        padded[is_real] = field.values
        return {self.name: padded, str(self.lengths): field.lengths.astype(np.int32)}


@dataclass(frozen=True)
class CellReading:
    """How `predict` reads the fields from a file, which an exported model follows."""

    types: Mapping[str, ColumnType]
    format: TableFormat

    @property
    def missing_numbers(self) -> list[float]:
        """The numbers under `data.format.missing`."""
        return list(_numeric(self.format.missing))

    def codes(self, name: str, known: Sequence[str], encode: Callable[[pl.Series], Array]) -> dict[str, int]:
        """The code of each string that is not unknown, which is 0. `encode` takes labels as they are read."""
        cells, labels = self._readings(name, known)
        return {cell: int(code) for cell, code in zip(cells, encode(labels), strict=True) if code}

    def _readings(self, name: str, known: Sequence[str]) -> tuple[pl.Series, pl.Series]:
        """The cells worth listing, and the label that `predict` reads in each. A graph can only look strings up."""
        kind = self.types.get(name)
        if not isinstance(kind, Category):
            return pl.Series(known, dtype=pl.String), pl.Series(known, dtype=pl.String)
        stems = {*self.format.missing, "0", "1", *filter(None, map(_stem, kind.spellings))}
        spellings = {"", *known, *MISSING_MARKS, *WORDLIKE_MARKS, *TRUTHS}
        spellings.update(unicodedata.normalize("NFD", label) for label in known)
        if not kind.match_case:
            spellings.update(case(label) for label in known for case in LETTER_CASES)
        spellings.update(stem + zeros for stem in stems for zeros in ZEROS)
        cells = pl.Series(sorted(spellings))
        return cells, LabelReader(kind, self.format)(cells.replace("", None))


@dataclass(frozen=True)
class OnnxInputs(CellReading):
    """With the graph that an encoder writes to."""

    graph: OnnxBuilder

    def look_up(
        self, port: Port, name: str, known: Sequence[str], encode: Callable[[pl.Series], Array]
    ) -> str:
        """The code of each string at a port, as `codes` has it."""
        table = self.codes(name, known, encode) or {"": 0}
        entries = {"keys_strings": list(table), "values_int64s": list(table.values())}
        return self.graph.node("LabelEncoder", port.name, default_int64=0, **entries)


def _numeric(marks: Sequence[str]) -> Iterator[float]:
    for mark in marks:
        with suppress(ValueError):
            yield float(mark.replace(",", "."))


def _stem(spelling: str) -> str | None:
    """A number at its shortest.

    >>> _stem("007"), _stem("2,50"), _stem("3.0"), _stem("None")
    ('7', '2.5', '3', None)
    """
    return next((repr(number).removesuffix(".0") for number in _numeric([spelling])), None)
