"""The input `numbers`: all the number and date columns of a table."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import Self

import numpy as np

from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import TableInput
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Field, Rows, TrainingField, order_fields, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import HoldsCells
from trainer.inputs.base import ScaledEncoder
from trainer.inputs.columns import ColumnsEncoder
from trainer.inputs.measures import Measure
from trainer.inputs.numbers.columns import DATE_MEANING, NumberColumn, choose_port_type, encode_columns
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes


class NumbersEncoder(ColumnsEncoder, ScaledEncoder, HoldsCells, kind="numbers"):
    joint_place = 0
    is_cheap = True

    columns: list[NumberColumn]

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type in ("number", "date") and not field.is_array and not field.is_list

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        columns = [
            NumberColumn.fit(field.column, data.scaling) for field in order_fields(fields, data.column_order)
        ]
        return cls(name=cls.kind, scaling=data.scaling, columns=columns)

    def signature(self) -> Input:
        return TableInput(shape=[self.width], standardize=self.standardize)

    def encode(self, rows: Rows, tally: Tally) -> Array:
        return encode_columns(self.columns, rows.table.frame, tally, rows.table.place)

    def ports(self) -> list[Port]:
        return list(map(_make_port, self.columns))

    def probe(self, probes: Probes) -> Probe:
        features = self.draw_first_features(probes, probes.samples)
        return {column.name: column.decode(features[column.name]) for column in self.columns}

    def measure(self, field: Field) -> Iterator[Measure]:
        for column, place in zip(self.columns, self.places().values(), strict=True):
            yield Measure(column.name, column.decode(values_of(field)[:, place.start].astype(np.float64)))

    def preview_cells(self, sample: Array, wanted: Collection[str]) -> dict[str, str]:
        places = self.places()
        return {
            each.name: each.to_text(sample[places[each.name].start])
            for each in self.columns
            if each.name in wanted
        }


def _make_port(column: NumberColumn) -> Port:
    return Port(
        column.name,
        choose_port_type([column]),
        (),
        f"{DATE_MEANING if column.is_date else 'a number'}; NaN is missing",
        lambda rows: column.to_port_values(rows.column(column.name)),
        datetime(2024, 3, 1, tzinfo=UTC) if column.is_date else 1.5,
    )
