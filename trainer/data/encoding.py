"""All that was learnt from the training rows about turning files into arrays."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from layers.errors import InputError
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.options import Options
from trainer.data.encoders.arrays import Arrays
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Series, Tokens
from trainer.data.encoders.table import Categories, Numbers
from trainer.data.encoders.targets import Classes, Quantity
from trainer.data.readers.base import Request
from trainer.data.rows import Ragged, Rows, Samples
from trainer.data.tally import Tally
from trainer.tables.types import ColumnType, Image, Text

AnyInput = Annotated[Numbers | Categories | Images | Tokens | Series | Arrays, Field(discriminator="type")]
AnyTarget = Annotated[Classes | Quantity, Field(discriminator="type")]


class Encoding(Options):
    types: dict[str, ColumnType]
    """How to read each column that is needed."""
    stepwise: list[str]
    """The columns of a long table that have a value for each step."""
    inputs: list[AnyInput]
    aligned: dict[str, str]
    """Ragged inputs that have the lengths of an earlier one, so that a network can join them step by step."""
    targets: list[AnyTarget]
    left_out: dict[str, str]
    """Why each of the other columns is no input."""

    def input_signatures(self) -> dict[str, Input]:
        return {
            each.name: each.signature().clone(aligned_with=self.aligned.get(each.name))
            for each in self.inputs
        }

    def target_signatures(self) -> dict[str, Target]:
        return {encoder.name: encoder.signature() for encoder in self.targets}

    @property
    def input_fields(self) -> list[str]:
        return [name for encoder in self.inputs for name in encoder.treatments()]

    @property
    def target_fields(self) -> list[str]:
        return [encoder.name for encoder in self.targets]

    def treatments(self) -> dict[str, str]:
        """What is done with every field, in a few words."""
        return (
            {name: text for encoder in self.inputs for name, text in encoder.treatments().items()}
            | {name: f"left out: {reason}" for name, reason in self.left_out.items()}
            | {encoder.name: f"target: {encoder.treatment()}" for encoder in self.targets}
        )

    def request(self, *, with_targets: bool, id_column: str | None = None) -> Request:
        """What to ask a reader for. The id column is read if it is there."""
        targets = self.target_fields if with_targets else []
        types = {
            name: kind for name, kind in self.types.items() if with_targets or name not in self.target_fields
        }
        types |= {encoder.name: Image() for encoder in self.inputs if isinstance(encoder, Images)}
        ids = [id_column] if id_column and id_column not in types else []
        arrays = [name for name in self.input_fields if name not in types]
        return Request(dict.fromkeys(ids, Text()) | types, arrays, ids, targets, self.stepwise)

    def encode(self, rows: Rows, tally: Tally, *, with_targets: bool) -> Samples:
        tally.remarks += rows.notes
        inputs = {encoder.name: encoder.encode(rows, tally) for encoder in self.inputs}
        encoded = {encoder.name: encoder.encode(rows, tally) for encoder in self.targets if with_targets}
        targets = {name: values for name, (values, _) in encoded.items()}
        followers = self.aligned | {
            each.name: each.timeline for each in self.targets if with_targets and each.timeline
        }
        for name, leader in followers.items():
            _require_equal_lengths(rows, name, (inputs | targets)[name], leader, inputs[leader])
        return Samples(len(rows), inputs, targets, {name: labels for name, (_, labels) in encoded.items()})


def _require_equal_lengths(rows: Rows, name: str, field: object, other_name: str, other: object) -> None:
    assert isinstance(field, Ragged)
    assert isinstance(other, Ragged)
    for row in np.flatnonzero(field.lengths != other.lengths)[:1]:
        problem = f"`{name}` has {field.lengths[row]} items, but `{other_name}` has {other.lengths[row]}"
        raise InputError(problem, fix="give one for each step", place=rows.table.place(int(row)))


def labelled(rows: Rows, targets: Sequence[str], tally: Tally) -> Rows:
    """The samples that have every target, at every step. A blank one is never filled."""
    is_blank = pl.repeat(False, len(rows), eager=True)
    for column in map(rows.column, targets):
        is_blank |= column.is_null()
        if isinstance(column.dtype, pl.List):
            is_blank |= column.list.drop_nulls().list.len() < column.list.len()
        if column.dtype == pl.List(pl.String):
            is_blank |= column.list.contains("")
    tally.blank_targets += int(is_blank.sum())
    return rows.take(np.flatnonzero(~is_blank.to_numpy())) if is_blank.any() else rows
