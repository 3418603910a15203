"""The inputs `history`, `past` and `future` of a forecast: some columns over the steps of a window."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from layers.kinds.boundary.spec import Input
from layers.tasks.forecast.published.spec import PreparedHistory
from layers.tasks.forecast.window.spec import FUTURE, HISTORY, HistoryInput, PastInput
from trainer.config.data import DataConfig
from trainer.data.rows import Array, Rows, TrainingField
from trainer.data.tally import Tally
from trainer.inputs.base import ScaledEncoder
from trainer.inputs.columns import ColumnsEncoder
from trainer.inputs.numbers.columns import NumberColumn
from trainer.inputs.ports import CellReading, Port
from trainer.inputs.probes import Probe, Probes
from trainer.tasks.forecast.window.columns import (
    CategorySteps,
    NumberSteps,
    TargetSteps,
    cells_of,
    check_target_size,
)

if TYPE_CHECKING:
    from torch import Tensor


class WindowEncoder(ColumnsEncoder, ScaledEncoder, kind="window"):
    """An input of a forecast. It encodes whole series, from which windows are cut, or rows that each hold a window."""

    default_steps = 3500
    is_cheap = True

    steps: int
    columns: list[TargetSteps | NumberSteps | CategorySteps]
    known: list[str] = []
    """For the input `past`, those of its columns that the input `future` has too."""

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        """Fit the columns of a window. The loader of windows sets the encoder's name and `steps` afterwards."""
        columns = [
            CategorySteps.fit(field.column)
            if field.type == "category"
            else NumberSteps(number=NumberColumn.fit(field.column, data.scaling))
            for field in fields
        ]
        return cls(name=cls.kind, scaling=data.scaling, steps=1, columns=columns)

    @property
    def is_future(self) -> bool:
        return self.name == FUTURE

    def name_part(self, column: NumberSteps | CategorySteps) -> str:
        """Name a column's past or future values, such as `price.future`. `Rows` and exported models use this name."""
        return f"{column.name}.{'future' if self.is_future else 'past'}"

    def signature(self) -> Input:
        shape: list[int | None] = [self.steps, self.width]
        if self.is_future:
            return Input(shape=shape, standardize=self.standardize)
        if self.name != HISTORY:
            places = [place for name, place in self.places().items() if name in self.known]
            known = [feature for place in places for feature in range(place.start, place.stop)]
            return PastInput(shape=shape, standardize=self.standardize, known=known)
        if self.card is not None:
            return PreparedHistory(shape=shape, standardize="window", remainders=True, card=self.card)
        has_remainders = any(isinstance(column, TargetSteps) for column in self.columns)
        return HistoryInput(shape=shape, standardize="window", remainders=has_remainders)

    def _encode_column(
        self, column: NumberSteps | CategorySteps, cells: pl.Series, rows: Rows, tally: Tally
    ) -> Array:
        if self.name == HISTORY:
            check_target_size(cells, rows)
        return column.encode(cells, rows, tally)

    def encode_steps(self, steps: Rows, tally: Tally) -> Array:
        """Encode rows that each hold one step of a series, as `(steps, features)`."""
        return np.hstack(
            [self._encode_column(each, steps.column(each.name), steps, tally) for each in self.columns]
        )

    def encode(self, rows: Rows, tally: Tally) -> Array:
        own = Tally(unseen_values=tally.unseen_values, far_values=tally.far_values)  # padding is no gap
        parts = [
            self._encode_column(each, cells_of(rows, self.name_part(each)).rename(each.name), rows, own)
            for each in self.columns
        ]
        return np.hstack(parts).reshape(len(rows), self.steps, self.width)

    def treatments(self) -> dict[str, str]:
        reach = "known over the horizon" if self.is_future else "read up to the origin, as it is not `known`"
        return {column.name: f"{column.treatment()}, {reach}" for column in self.columns}

    def ports(self) -> list[Port]:
        span = f"each of the {self.steps} steps {'to forecast' if self.is_future else 'before the forecast'}"
        return [column.make_port(self.name_part(column), self.steps, span) for column in self.columns]

    def to_torch(self, reading: CellReading, values: Sequence["Tensor"]) -> list["Tensor"]:
        return super().to_torch(reading, [x.unsqueeze(2) for x in values])

    def code_tables(self, reading: CellReading) -> list[dict[str, int]]:
        return [each.category.list_codes(reading) for each in self.columns if isinstance(each, CategorySteps)]

    def probe(self, probes: Probes) -> Probe:
        features = self.draw_first_features(probes, probes.samples * self.steps)
        shape = (probes.samples, self.steps)
        return {
            self.name_part(each): each.probe(probes, features[each.name]).reshape(shape)
            for each in self.columns
        }
