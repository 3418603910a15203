"""The encoders as ONNX operators: from the raw values at the ports to the inputs of the network."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from layers.export.builder import OnnxBuilder
from layers.export.onnx_layers import Value
from trainer.data.encoders.codes import codes_of
from trainer.data.encoders.sequences import Series, Tokens
from trainer.data.encoders.table import CYCLES, Categories, CategoryColumn, NumberColumn, Numbers
from trainer.data.encoding import AnyInput, Encoding
from trainer.data.rows import Array
from trainer.data.tally import Tally
from trainer.export.ports import SECONDS_PER_DAY, Port
from trainer.tables.labels import MISSING_MARKS, WORDLIKE_MARKS, LabelReader
from trainer.tables.options import TableFormat
from trainer.tables.types import Category

ZEROS = ("", ".0", ".00", ",0", ",00")
LETTER_CASES = (str.lower, str.capitalize, str.title, str.upper)
TRUTHS = tuple(case(word) for word in ("true", "false") for case in LETTER_CASES)


@dataclass(frozen=True)
class Preprocessing:
    graph: OnnxBuilder
    encoding: Encoding
    format: TableFormat

    def write(self, encoder: AnyInput, ports: Sequence[Port]) -> Value:
        graph, first = self.graph, ports[0]
        graph.scope = encoder.name
        match encoder:
            case Numbers():
                columns = [graph.node("Unsqueeze", port.name, [1]) for port in ports]
                x = self._numbers(encoder.columns, columns, [port.dtype for port in ports])
            case Series():
                columns = [graph.node("Gather", first.name, [i], axis=2) for i in range(len(encoder.columns))]
                x = self._numbers(encoder.columns, columns, [first.dtype] * len(columns))
            case Categories():
                codes = map(self._category, encoder.columns, ports)
                x = graph.node("Concat", *(graph.node("Unsqueeze", each, [1]) for each in codes), axis=1)
            case Tokens():
                cells, labels = self._readings(encoder.name, encoder.vocabulary)
                x = self._lookup(first, cells, codes_of(labels, encoder.vocabulary, first=1))
            case _:
                x = graph.cast(first.name, "float32")
        return Value(x, first.lengths)

    def _numbers(self, columns: Sequence[NumberColumn], values: Sequence[str], dtypes: Sequence[str]) -> str:
        features = (
            each for column in zip(columns, values, dtypes, strict=True) for each in self._features(*column)
        )
        return self.graph.node("Concat", *features, axis=-1)

    def _features(self, column: NumberColumn, x: str, dtype: str) -> Iterator[str]:
        """As `NumberColumn.features`."""
        graph = self.graph

        def apply(op: str, x: str, number: float) -> str:
            return graph.node(op, x, graph.constant(number, dtype))

        if column.is_date:
            x = apply("Div", x, SECONDS_PER_DAY)
        else:
            for mark in _numeric(self.format.missing):
                x = graph.node("Where", apply("Equal", x, mark), graph.constant(math.nan, dtype), x)
        yield x if dtype == "float32" else graph.cast(apply("Sub", x, column.origin), "float32")
        for cycle in column.cycles:
            yield from graph.sin_cos(apply("Mul", x, math.tau / CYCLES[cycle]))
        if column.flags_missing:
            yield graph.cast(graph.node("IsNaN", x), "float32")

    def _category(self, column: CategoryColumn, port: Port) -> str:
        cells, labels = self._readings(column.name, column.values)
        return self._lookup(port, cells, column.encode(labels, Tally()))

    def _readings(self, name: str, known: Sequence[str]) -> tuple[pl.Series, pl.Series]:
        """The cells worth listing, and the label that `predict` reads in each. A graph can only look strings up."""
        kind = self.encoding.types.get(name)
        if not isinstance(kind, Category):
            return pl.Series(known, dtype=pl.String), pl.Series(known, dtype=pl.String)
        stems = {*self.format.missing, "0", "1", *filter(None, map(_stem, kind.spellings))}
        spellings = {"", *known, *MISSING_MARKS, *WORDLIKE_MARKS, *TRUTHS}
        if not kind.match_case:
            spellings.update(case(label) for label in known for case in LETTER_CASES)
        spellings.update(unicodedata.normalize("NFD", label) for label in known)
        spellings.update(stem + zeros for stem in stems for zeros in ZEROS)
        cells = pl.Series(sorted(spellings))
        return cells, LabelReader(kind, self.format)(cells.replace("", None))

    def _lookup(self, port: Port, cells: pl.Series, codes: Array) -> str:
        """Any other string gets code 0, the unknown one."""
        table = {cell: int(code) for cell, code in zip(cells, codes, strict=True) if code} or {"": 0}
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
