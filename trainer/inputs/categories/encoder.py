"""The input `categories`: all the category columns of a table, as codes."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from layers.export.builder import STRING
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from layers.options import Options
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, in_order, label_counts
from trainer.data.rows import Array, Rows, TrainingField, in_column_order
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes


class CategoryColumn(Options):
    """Code 0 is unknown, and `values` count from 1.

    A missing value has the last code if training had any. Otherwise it is unknown, like one that training never saw.
    """

    name: str
    values: list[str]
    knows_missing: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        return cls(name=values.name, values=in_order(label_counts(values)), knows_missing=values.has_nulls())

    @property
    def levels(self) -> int:
        return 1 + len(self.values) + self.knows_missing

    def encode(self, values: pl.Series, tally: Tally) -> Array:
        codes = codes_of(values, self.values, first=1)
        tally.missing[self.name] += values.null_count()
        if not codes.all():
            tally.unseen_values[self.name] += label_counts(values.filter(codes == 0))
        is_marked = self.knows_missing and values.has_nulls()
        return np.where(values.is_null().to_numpy(), self.levels - 1, codes) if is_marked else codes

    def treatment(self) -> str:
        known = f"category of {len(self.values):,}"
        return f"{known} and missing" if self.knows_missing else known

    def text(self, code: int) -> str:
        return ["(unknown)", *self.values, "(missing)"][code]

    def port(self) -> Port:
        return Port(
            self.name,
            STRING,
            (),
            "a category, without spaces around it; the empty string is missing",
            lambda rows: rows.column(self.name).cast(pl.String).fill_null("").to_numpy(),
            next(iter(self.values), ""),
        )


class CategoriesEncoder(InputEncoder, kind="categories"):
    joint_place = 1
    is_cheap = True

    columns: list[CategoryColumn]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "category" and not field.is_array and not field.is_list

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        ordered = in_column_order(fields, data.column_order)
        return cls(name=cls.kind, columns=[CategoryColumn.fit(field.column) for field in ordered])

    def signature(self) -> Input:
        return TableInput(shape=[len(self.columns)], levels=[column.levels for column in self.columns])

    def encode(self, rows: Rows, tally: Tally) -> Array:
        smallest = np.min_scalar_type(-max(column.levels for column in self.columns))
        encoded = np.empty((len(rows), len(self.columns)), smallest)
        for slot, column in zip(encoded.T, self.columns, strict=True):
            slot[:] = column.encode(rows.column(column.name), tally)
        return encoded

    def treatments(self) -> dict[str, str]:
        return {column.name: column.treatment() for column in self.columns}

    def places(self) -> dict[str, slice]:
        return {column.name: slice(index, index + 1) for index, column in enumerate(self.columns)}

    def ports(self) -> list[Port]:
        return [column.port() for column in self.columns]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        codes = [
            onnx.look_up(port, column.name, column.values, partial(column.encode, tally=Tally()))
            for column, port in zip(self.columns, ports, strict=True)
        ]
        return onnx.graph.node("Concat", *(onnx.graph.node("Unsqueeze", each, [1]) for each in codes), axis=1)

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        return [
            reading.codes(each.name, each.values, partial(each.encode, tally=Tally()))
            for each in self.columns
        ]

    def probe(self, probes: Probes) -> Probe:
        return {
            each.name: probes.labels(each.name, [*each.values, None], probes.samples) for each in self.columns
        }

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        pairs = zip(self.columns, sample.tolist(), strict=True)
        return {column.name: column.text(code) for column, code in pairs if column.name in wanted}
