"""The input `categories`: all the category columns of a table, as codes."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from layers.export.builder import STRING
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from layers.options import Options
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, count_labels, sort_labels
from trainer.data.rows import Array, Field, Rows, TrainingField, order_fields, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import HoldsCells
from trainer.inputs.columns import ColumnsEncoder
from trainer.inputs.measures import UNKNOWN_LABEL, Measure
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor


class CategoryColumn(Options):
    """A column of labels as integer codes. Code 0 is unknown, and `values` count from 1.

    A missing value has the last code if training had any. Otherwise it is unknown, like one that training never saw.
    """

    name: str
    values: list[str]
    knows_missing: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        return cls(
            name=values.name, values=sort_labels(count_labels(values)), knows_missing=values.has_nulls()
        )

    @property
    def width(self) -> int:
        return 1

    @property
    def levels(self) -> int:
        return 1 + len(self.values) + self.knows_missing

    def encode(self, values: pl.Series, tally: Tally) -> Array:
        codes = codes_of(values, self.values, first=1)
        tally.missing[self.name] += values.null_count()
        if not codes.all():
            tally.unseen_values[self.name] += count_labels(values.filter(codes == 0))
        is_marked = self.knows_missing and values.has_nulls()
        return np.where(values.is_null().to_numpy(), self.levels - 1, codes) if is_marked else codes

    def treatment(self) -> str:
        known = f"category of {len(self.values):,}"
        return f"{known} and missing" if self.knows_missing else known

    def to_text(self, code: int) -> str:
        return ["(unknown)", *self.values, "(missing)"][code]

    def make_port(self) -> Port:
        return Port(
            self.name,
            STRING,
            (),
            "a category, without spaces around it; the empty string is missing",
            lambda rows: rows.column(self.name).cast(pl.String).fill_null("").to_numpy(),
            next(iter(self.values), ""),
        )

    def look_up(self, onnx: OnnxInputs, port: Port) -> str:
        """Write the ONNX operator that turns the strings at a port into this column's codes."""
        return onnx.look_up(port, self.name, self.values, partial(self.encode, tally=Tally()))

    def to_onnx(self, onnx: OnnxInputs, port: Port) -> Iterator[str]:
        yield onnx.graph.node("Unsqueeze", self.look_up(onnx, port), [1])

    def to_torch(self, reading: CellReading, x: "Tensor") -> Iterator["Tensor"]:
        yield x

    def list_codes(self, reading: CellReading) -> dict[str, int]:
        """Map each spelling of the column's labels to the code that a .pt2 program takes in its place."""
        return reading.codes(self.name, self.values, partial(self.encode, tally=Tally()))

    def draw_labels(self, probes: Probes, count: int) -> pl.Series:
        """Make up cells of this column, with missing and unknown ones among them, to check an export on."""
        return probes.labels(self.name, [*self.values, None], count)


class CategoriesEncoder(ColumnsEncoder, HoldsCells, kind="categories"):
    joint_place = 1
    is_cheap = True

    columns: list[CategoryColumn]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "category" and not field.is_array and not field.is_list

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        ordered = order_fields(fields, data.column_order)
        return cls(name=cls.kind, columns=[CategoryColumn.fit(field.column) for field in ordered])

    def signature(self) -> Input:
        return TableInput(shape=[len(self.columns)], levels=[column.levels for column in self.columns])

    def encode(self, rows: Rows, tally: Tally) -> Array:
        smallest = np.min_scalar_type(-max(column.levels for column in self.columns))
        encoded = np.empty((len(rows), len(self.columns)), smallest)
        for slot, column in zip(encoded.T, self.columns, strict=True):
            slot[:] = column.encode(rows.column(column.name), tally)
        return encoded

    def ports(self) -> list[Port]:
        return [column.make_port() for column in self.columns]

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        return [column.list_codes(reading) for column in self.columns]

    def probe(self, probes: Probes) -> Probe:
        return {column.name: column.draw_labels(probes, probes.samples) for column in self.columns}

    def measure(self, field: Field) -> Iterator[Measure]:
        for column, codes in zip(self.columns, values_of(field).T, strict=True):
            yield Measure(column.name, pl.Series([UNKNOWN_LABEL, *column.values, None]).gather(codes))

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        pairs = zip(self.columns, sample.tolist(), strict=True)
        return {column.name: column.to_text(code) for column, code in pairs if column.name in wanted}
