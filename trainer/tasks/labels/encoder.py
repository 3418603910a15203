"""A target that is any number of classes: `a|b` cells, lists, or columns of 0 and 1."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.graph import Target
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, in_order, label_counts
from trainer.data.rows import Array, Field, Rows, TrainingField, first_true, lengths_of, steps_of
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder
from trainer.tasks.base import EncodedTarget, TargetEncoder
from trainer.tasks.classes.encoder import some_names, with_unseen, within_limit
from trainer.tasks.vector.encoder import matrix

SEPARATORS = "|;,"


class LabelSetEncoder(TargetEncoder, kind="labels"):
    """It gives `(samples, labels)` of truth values."""

    own_types = {"labels": "category"}

    labels: list[str]
    separator: str | None
    """What parts the labels of a cell, or `None` if the field has a 0 or a 1 for each label."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        if field.timeline is not None:
            return False
        if field.type == "labels" or (field.type == "tokens" and field.is_list):
            return True
        if field.is_array:
            return (
                bool(field.members)
                and field.type is None
                and _is_flag(matrix(field.rows, field.name)).all().item()
            )
        return field.type == "category" and not field.is_declared and _separator(field.column) is not None

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        if field.is_array:
            labels = list(field.members) or [
                str(index) for index in range(matrix(field.rows, field.name).shape[1])
            ]
            return cls(name=field.name, labels=within_limit(field.name, labels), separator=None)
        separator = SEPARATORS[0] if field.is_list else _separator(field.column) or _first_used(field.column)
        labels = in_order(label_counts(steps_of(_label_lists(field.column, separator))))
        if not labels:
            problem = f"`{field.name}` has no label in the training rows"
            raise InputError(problem, fix="choose another target", key=("data", "target"))
        return cls(name=field.name, labels=within_limit(field.name, labels), separator=separator)

    @property
    def list_separator(self) -> str:
        return self.separator or SEPARATORS[0]

    def signature(self) -> Target:
        return Target("labels", tuple(self.labels))

    def treatment(self) -> str:
        return f"any number of {len(self.labels):,} labels ({some_names(self.labels)})"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        if self.separator is None:
            return EncodedTarget(self._flags(rows), tuple(self.labels))
        lists = _label_lists(rows.column(self.name), self.separator)
        items = steps_of(lists)
        labels = with_unseen(self.labels, label_counts(items), tally.unseen_labels[self.name])
        is_present = np.zeros((len(rows), len(labels)), bool)
        is_present[np.repeat(np.arange(len(rows)), lengths_of(lists)), codes_of(items, labels)] = True
        return EncodedTarget(is_present, labels)

    def _flags(self, rows: Rows) -> Array:
        values = matrix(rows, self.name, len(self.labels))
        if (row := first_true(~_is_flag(values).all(1))) is not None:
            column = int(_is_flag(values[row]).argmin())
            problem = f"`{self.labels[column]}` of the labels `{self.name}` is {values[row, column]:g}"
            raise InputError(problem, fix="give 0 or 1", place=rows.table.place(row))
        return values.astype(bool)


def _is_flag(values: Array) -> Array:
    is_flag: Array = (values == 0) | (values == 1)
    return is_flag


def _label_lists(cells: pl.Series, separator: str) -> pl.Series:
    lists = cells if isinstance(cells.dtype, pl.List) else cells.cast(pl.String).str.split(separator)
    return lists.list.eval(pl.element().cast(pl.String).str.strip_chars().replace("", None).drop_nulls())


def _separator(cells: pl.Series) -> str | None:
    """The character that joins labels, most of which also occur alone. In `Paris, TX` the parts do not."""
    distinct = cells.unique().drop_nulls().cast(pl.String)
    for separator in SEPARATORS:
        joined = distinct.filter(distinct.str.contains(separator, literal=True))
        parts = steps_of(_label_lists(joined, separator))
        if 2 * parts.is_in(distinct.implode()).sum() > len(parts):
            return separator
    return None


def _first_used(cells: pl.Series) -> str:
    distinct = cells.unique().cast(pl.String)
    return next(
        (each for each in SEPARATORS if distinct.str.contains(each, literal=True).any()), SEPARATORS[0]
    )
