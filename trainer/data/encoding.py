"""All that was learnt from the training rows about turning files into arrays."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field

from layers.errors import InputError
from layers.graph import Target
from layers.kinds.boundary.spec import Input
from layers.options import Options
from trainer.config.data import DataConfig
from trainer.data.encoders.table import Categories, CategoryColumn, NumberColumn, Numbers
from trainer.data.encoders.targets import Classes, Quantity
from trainer.data.rows import Indices, LearntRows, Rows, Samples
from trainer.data.tally import Tally
from trainer.tables.types import ColumnType

AnyInput = Annotated[Numbers | Categories, Field(discriminator="type")]
AnyTarget = Annotated[Classes | Quantity, Field(discriminator="type")]


class Encoding(Options):
    types: dict[str, ColumnType]
    """How to read each column that an encoder uses."""
    inputs: list[AnyInput]
    targets: list[AnyTarget]
    left_out: dict[str, str]
    """Why each of the other columns is not used."""

    def input_signatures(self) -> dict[str, Input]:
        return {encoder.name: encoder.signature() for encoder in self.inputs}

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

    def encode(self, rows: Rows, tally: Tally, *, with_targets: bool) -> Samples:
        inputs = {encoder.name: encoder.encode(rows, tally) for encoder in self.inputs}
        targets = {encoder.name: encoder.encode(rows, tally) for encoder in self.targets if with_targets}
        values = {name: values for name, (values, _) in targets.items()}
        return Samples(len(rows), inputs, values, {name: labels for name, (_, labels) in targets.items()})


def labelled(rows: Rows, targets: Sequence[str], tally: Tally) -> Rows:
    """The rows that have every target. A blank one is never filled."""
    columns = rows.table.frame.select(name for name in targets if name not in rows.arrays)
    if not any(column.has_nulls() for column in columns):
        return rows
    kept = rows.where(columns.select(pl.all_horizontal(pl.all().is_not_null())).to_series())
    tally.blank_targets += len(rows) - len(kept)
    return kept


def fit_encoding(learnt: LearntRows, training: Indices, data: DataConfig) -> Encoding:
    """Fit every encoder on the rows at `training` alone."""
    left_out = learnt.left_out | dict.fromkeys(data.ignore, "it is under `data.ignore`")
    left_out |= {data.id: "it is `data.id`"} if data.id else {}
    left_out |= {data.split.group: "it is `data.split.group`"} if data.split.group else {}
    numbers, categories = [], []
    for name, column_type in learnt.types.items():
        if name in left_out or name in data.target:
            continue
        values = learnt.rows.column(name).gather(training)
        if not values.count():
            left_out[name] = "it is empty in the training rows"
        elif column_type.type in ("number", "date"):
            numbers.append(NumberColumn.fit(values))
        elif column_type.type == "category":
            categories.append(CategoryColumn.fit(values))
        else:
            left_out[name] = f"it holds {column_type.type}"
    inputs: list[AnyInput] = [Numbers(name="numbers", columns=numbers)] if numbers else []
    inputs += [Categories(name="categories", columns=categories)] if categories else []
    if not inputs:
        fix = "add a column, or keep one that was left out by giving its type under `data.types`"
        raise InputError("there is no input to learn from", fix=fix, key=("data", "train"))
    targets = [_fit_target(name, learnt, training) for name in data.target]
    left_out = {name: reason for name, reason in left_out.items() if name not in data.target}
    types = {name: column_type for name, column_type in learnt.types.items() if name not in left_out}
    return Encoding(types=types, inputs=inputs, targets=targets, left_out=left_out)


def _fit_target(name: str, learnt: LearntRows, training: Indices) -> AnyTarget:
    kind = learnt.types[name].type
    if kind == "category":
        return Classes.fit(learnt.rows.column(name).gather(training))
    if kind == "number":
        return Quantity(name=name)
    fix = f"say `data.types: {{{name}: category}}`, or choose another target"
    raise InputError(f"the target `{name}` is of type {kind}", fix=fix, key=("data", "target"))
