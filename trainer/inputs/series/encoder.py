"""The input `series`: the number and date columns of a long table, with a step for each of its rows."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from layers.kinds.boundary.spec import Input
from trainer.config.data import DataConfig
from trainer.data.rows import (
    Field,
    Ragged,
    Rows,
    TrainingField,
    as_lists,
    lengths_of,
    sample_of,
    steps_of,
)
from trainer.data.tally import Tally
from trainer.inputs.base import Layers, ScaledEncoder, load_packaged_body
from trainer.inputs.columns import ColumnsEncoder
from trainer.inputs.measures import Measure, measure_numbers, select_features
from trainer.inputs.numbers.columns import DATE_MEANING, NumberColumn, choose_port_type, encode_columns
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor


class SeriesEncoder(ColumnsEncoder, ScaledEncoder, kind="series"):
    joint_place = 2

    columns: list[NumberColumn]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type in ("number", "date") and field.is_list

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        columns = [NumberColumn.fit(steps_of(field.column), data.scaling) for field in fields]
        return cls(name=cls.kind, scaling=data.scaling, columns=columns)

    def signature(self) -> Input:
        return Input(shape=[None, self.width], standardize=self.standardize)

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        lengths = rows.step_counts(rows.column(self.columns[0].name))
        steps = pl.DataFrame([steps_of(rows.column(column.name)) for column in self.columns])
        values = encode_columns(
            self.columns, steps, tally, lambda step: rows.table.place(sample_of(step, lengths))
        )
        return Ragged(values, lengths)

    def treatments(self) -> dict[str, str]:
        return {column.name: f"series: {column.treatment()}" for column in self.columns}

    def default_layers(self) -> Layers:
        return load_packaged_body("rnn_series")

    def ports(self) -> list[Port]:
        def read(rows: Rows) -> Ragged:
            columns = [each.to_port_values(steps_of(rows.column(each.name))) for each in self.columns]
            return Ragged(np.stack(columns, 1), lengths_of(rows.column(self.columns[0].name)))

        names = [
            f"`{each.name}` as {DATE_MEANING}" if each.is_date else f"`{each.name}`" for each in self.columns
        ]
        meaning = f"the steps in order, each holding {', '.join(names)}; NaN is missing"
        return [Port(self.name, choose_port_type(self.columns), (None, len(self.columns)), meaning, read)]

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        (port,) = ports
        features: list[str] = []
        for index, column in enumerate(self.columns):
            values = onnx.graph.node("Gather", port.name, [index], axis=2)
            features += column.write_features(onnx, values, port.dtype)
        return onnx.graph.node("Concat", *features, axis=-1)

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        return super().to_torch(reading, values[0].split(1, -1))

    def measure(self, field: Field) -> Iterator[Measure]:
        assert isinstance(field, Ragged)
        yield Measure(self.columns[0].name, pl.Series(field.lengths), "length")
        for column, place in self.places().items():
            yield from measure_numbers(column, select_features(field, slice(place.start, place.start + 1)))

    def probe(self, probes: Probes) -> Probe:
        features = self.draw_first_features(probes, probes.steps)
        return {
            each.name: as_lists(each.decode(features[each.name]), probes.lengths) for each in self.columns
        }
