"""The input `numbers`: all the number and date columns of a table."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Rows, TrainingField, in_column_order
from trainer.data.tally import Tally
from trainer.inputs.base import ScaledEncoder
from trainer.inputs.numbers.columns import DATE_MEANING, NumberColumn, encode_columns, places_of, port_type
from trainer.inputs.ports import CellReading, OnnxInputs, Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor


class NumbersEncoder(ScaledEncoder, kind="numbers"):
    joint_place = 0
    is_cheap = True

    columns: list[NumberColumn]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type in ("number", "date") and not field.is_array and not field.is_list

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        columns = [
            NumberColumn.fit(field.column, data.scaling)
            for field in in_column_order(fields, data.column_order)
        ]
        return cls(name=cls.kind, scaling=data.scaling, columns=columns)

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    def signature(self) -> Input:
        return TableInput.parse(self.scaled_input([self.width]).to_dict())

    def encode(self, rows: Rows, tally: Tally) -> Array:
        return encode_columns(self.columns, rows.table.frame, tally, rows.table.place)

    def treatments(self) -> dict[str, str]:
        return {column.name: column.treatment() for column in self.columns}

    def places(self) -> dict[str, slice]:
        return places_of(self.columns)

    def ports(self) -> list[Port]:
        return list(map(_port, self.columns))

    def to_onnx(self, onnx: OnnxInputs, ports: Sequence[Port]) -> str:
        features = [
            feature
            for column, port in zip(self.columns, ports, strict=True)
            for feature in column.features_to_onnx(
                onnx, onnx.graph.node("Unsqueeze", port.name, [1]), port.dtype
            )
        ]
        return onnx.graph.node("Concat", *features, axis=-1)

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        pairs = zip(self.columns, values, strict=True)
        return [feature for column, x in pairs for feature in column.features_to_torch(reading, x)]

    def probe(self, probes: Probes) -> Probe:
        features, places = probes.numbers(self.name, (probes.samples, self.width)), self.places()
        return {each.name: each.decoded(features[:, places[each.name].start]) for each in self.columns}

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        places = self.places()
        return {
            each.name: each.text(sample[places[each.name].start])
            for each in self.columns
            if each.name in wanted
        }


def _port(column: NumberColumn) -> Port:
    return Port(
        column.name,
        port_type([column]),
        (),
        f"{DATE_MEANING if column.is_date else 'a number'}; NaN is missing",
        lambda rows: column.at_port(rows.column(column.name)),
        datetime(2024, 3, 1, tzinfo=UTC) if column.is_date else 1.5,
    )
