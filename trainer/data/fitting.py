"""Choosing an encoder for each field, and fitting it on the training rows alone."""

import re

import numpy as np
import polars as pl

from layers.errors import InputError, listing
from layers.kinds.embedding.spec import TABLE_INPUTS
from trainer.config.data import DataConfig
from trainer.data.encoders.arrays import Arrays
from trainer.data.encoders.images import Images
from trainer.data.encoders.sequences import Series, Tokens, lengths_of, steps_of
from trainer.data.encoders.table import Categories, CategoryColumn, NumberColumn, Numbers
from trainer.data.encoders.targets import Classes, Quantity, fit_labels
from trainer.data.encoding import AnyInput, AnyTarget, Encoding
from trainer.data.rows import Field, Indices, LearntRows, Ragged
from trainer.tables.labels import limited_to


def fit_encoding(
    learnt: LearntRows, training: Indices, data: DataConfig, inputs_from: Encoding | None = None
) -> Encoding:
    """With `inputs_from`, its input encoders are kept, and the columns that they do not read are left out."""
    left_out = learnt.left_out | dict.fromkeys(data.ignore, "it is under `data.ignore`")
    roles = {
        "id": data.id,
        "split.group": data.split.group,
        "sequence.order": data.sequence and data.sequence.order,
    }
    left_out |= {
        name: f"it is `data.{role}`" for role, name in roles.items() if name and name not in data.target
    }
    inputs, lengths = _fit_inputs(learnt, training, data, left_out)
    if inputs_from is not None:
        inputs, read = inputs_from.inputs, inputs_from.input_fields
        lengths = {each.name: lengths[each.name] for each in inputs if each.name in lengths}
        unread = [name for name in (*learnt.types, *learnt.rows.arrays) if name not in (*read, *data.target)]
        left_out = dict.fromkeys(unread, "the checkpoint does not read it") | {
            n: why for n, why in left_out.items() if n not in read
        }
        if clash := set(read) & {*data.target, *data.ignore}:
            fix = "keep it as an input, or train without `train.init_from`"
            raise InputError(
                f"the checkpoint reads {listing(sorted(clash))}", fix=fix, key=("train", "init_from")
            )
    if not inputs:
        fix = "add a column, or keep one that was left out by giving its type under `data.types`"
        raise InputError("there is no input to learn from", fix=fix, key=("data", "train"))
    _require_own_names([encoder.name for encoder in inputs])
    targets = [
        _fit_target(learnt.rows.column(name).gather(training), learnt, lengths) for name in data.target
    ]
    return Encoding(
        types={
            n: limited_to(kind, learnt.rows.column(n)[training]) if kind.type == "category" else kind
            for n, kind in learnt.types.items()
            if n not in left_out or n == roles["sequence.order"]
        },
        stepwise=[name for name in learnt.stepwise if name not in left_out],
        inputs=inputs,
        aligned=inputs_from.aligned if inputs_from else _aligned(lengths),
        targets=targets,
        left_out=left_out,
    )


def _require_own_names(inputs: list[str]) -> None:
    names = inputs + ["features"] * any(name in TABLE_INPUTS for name in inputs)
    for name in {name for name in names if names.count(name) > 1}:
        problem = f"a field is called `{name}`, which is also the network's name for table columns"
        raise InputError(problem, fix="rename the field", key=("data", "train"))


def _fit_inputs(
    learnt: LearntRows, training: Indices, data: DataConfig, left_out: dict[str, str]
) -> tuple[list[AnyInput], dict[str, Indices]]:
    """The encoders, and the training lengths of the inputs whose steps the user has counted out."""
    numbers, categories, series = [], [], []
    inputs: list[AnyInput] = []
    lengths: dict[str, Indices] = {}
    for name, column_type in learnt.types.items():
        if name in left_out or name in data.target:
            continue
        values, is_numeric = learnt.rows.column(name).gather(training), column_type.type in ("number", "date")
        is_list = isinstance(values.dtype, pl.List)
        if not (steps_of(values) if is_list else values).count():
            left_out[name] = "it is empty in the training rows"
        elif is_list and is_numeric:
            series.append(NumberColumn.fit(steps_of(values)))
            lengths = {"series": lengths_of(values)} | lengths
        elif is_list:
            inputs.append(Tokens.fit(values))
            lengths[name] = lengths_of(values)
        elif is_numeric:
            numbers.append(NumberColumn.fit(values))
        elif column_type.type == "category":
            categories.append(CategoryColumn.fit(values))
        else:
            inputs.append(
                Tokens.fit(values) if column_type.type == "text" else Images.fit_files(values, data.image)
            )
    for name, field in learnt.rows.arrays.items():
        if name not in left_out:
            inputs.append(_fit_array(name, field, training, data))
            lengths |= {name: field.lengths[training]} if isinstance(field, Ragged) else {}
    if data.column_order != "file":  # so that moving a column in the file changes no bit of the result
        numbers.sort(key=lambda column: _natural(column.name))
        categories.sort(key=lambda column: _natural(column.name))
    joint: list[AnyInput] = [Numbers(name="numbers", columns=numbers)] if numbers else []
    joint += [Categories(name="categories", columns=categories)] if categories else []
    joint += [Series(name="series", columns=series)] if series else []
    return joint + inputs, lengths


def _natural(name: str) -> list[str | int]:
    """
    >>> sorted(["x10", "y", "X9"], key=_natural)
    ['X9', 'x10', 'y']
    """
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _fit_array(name: str, field: Field, training: Indices, data: DataConfig) -> AnyInput:
    """Samples with three axes are images. Those with two are too if they are bytes or are called so."""
    if isinstance(field, Ragged) or field.ndim < 3:
        return Arrays.fit(name, field)
    is_image = field.dtype == np.uint8 or name.lower().startswith("image")
    if field.ndim == 4 or data.types.get(name, "image" if is_image else "number") == "image":
        return Images.fit_array(name, field, training, data.image)
    return Arrays.fit(name, field)


def _aligned(lengths: dict[str, Indices]) -> dict[str, str]:
    firsts = {
        name: next(other for other in lengths if np.array_equal(lengths[other], own))
        for name, own in lengths.items()
    }
    return {name: first for name, first in firsts.items() if name != first}


def _fit_target(values: pl.Series, learnt: LearntRows, lengths: dict[str, Indices]) -> AnyTarget:
    name, kind, timeline = values.name, learnt.types[values.name].type, None
    if isinstance(values.dtype, pl.List):
        if not lengths:
            fix = "give the input as a list too, or as `tokens` under `data.types`, which splits it at spaces"
            raise InputError(
                f"`{name}` has a tag per token, but no input has tokens", fix=fix, key=("data", "target")
            )
        own = lengths_of(values)
        timeline, values = (
            max(lengths, key=lambda other: int((lengths[other] == own).sum())),
            steps_of(values),
        )
    if kind in ("category", "tokens"):
        return Classes(name=name, timeline=timeline, labels=fit_labels(values))
    if kind == "number":
        return Quantity(name=name, timeline=timeline)
    fix = f"say `data.types: {{{name}: category}}`, or choose another target"
    raise InputError(f"the target `{name}` is of type {kind}", fix=fix, key=("data", "target"))
