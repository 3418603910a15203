"""A target that is any number of classes: `a|b` cells, lists, or columns of 0 and 1."""

import json
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.graph import Target
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, count_labels
from trainer.data.rows import Array, Field, Rows, TrainingField, first_true, lengths_of, steps_of
from trainer.data.tally import Tally
from trainer.inputs.base import InputEncoder
from trainer.readers.tables.cells.columns import quote_cell
from trainer.tasks.abilities import PredictsLists
from trainer.tasks.base import EncodedTarget
from trainer.tasks.classes.encoder import append_unseen, check_label_count, summarise_labels
from trainer.tasks.classes.names import apply_names, name_labels
from trainer.tasks.labels.spelling import (
    SEPARATORS,
    are_printed_lists,
    find_doubtful_separator,
    find_separator,
    find_used_separator,
    split_labels,
)
from trainer.tasks.vector.encoder import read_matrix


class LabelSetEncoder(PredictsLists, kind="labels"):
    """Encodes a target that is any number of labels as `(samples, labels)` of truth values."""

    own_types = {"labels": "category"}

    labels: list[str]
    separator: str | None
    """The text between the labels of a cell, or `None` if the field has a 0 or a 1 for each label."""
    reads_lists: bool = False
    """Whether cells are lists that a program printed, such as `['a', 'b']`."""
    names: dict[str, str] = {}
    """The names that `data.labels` gives the labels, by the integer that stands for each in the data."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        if field.timeline is not None:
            return False
        if field.type == "labels" or (field.type == "tokens" and field.is_list):
            return True
        if field.is_array:
            may_be_flags = bool(field.members) and field.type is None
            return may_be_flags and bool(_is_flag(read_matrix(field.rows, field.name)).all())
        is_open = field.type == "category" and not field.is_declared
        return is_open and _holds_labels(field.column, field.format.label_separator)

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        if field.is_array:
            labels = list(field.members)
            if not labels:
                labels = [str(index) for index in range(read_matrix(field.rows, field.name).shape[1])]
            check_label_count(field.name, labels)
            return cls(name=field.name, labels=labels, separator=None)
        cells, separator = field.column, data.format.label_separator
        reads_lists = not field.is_list and are_printed_lists(cells)
        if separator is None:
            are_lists = field.is_list or reads_lists
            separator = SEPARATORS[0] if are_lists else find_separator(cells) or find_used_separator(cells)
        names = data.label_names(field.name)
        found = count_labels(steps_of(split_labels(cells, separator, reads_lists=reads_lists)))
        labels = name_labels(field.name, found, names)
        if not labels:
            problem = f"`{field.name}` has no label in the training rows"
            raise InputError(problem, fix="choose another target", key=("data", "target"))
        check_label_count(field.name, labels)
        return cls(
            name=field.name,
            labels=labels,
            separator=separator,
            reads_lists=reads_lists,
            names=names,
        )

    @property
    def list_separator(self) -> str:
        return self.separator or SEPARATORS[0]

    def signature(self) -> Target:
        return Target("labels", tuple(self.labels))

    def treatment(self) -> str:
        return f"any number of {len(self.labels):,} labels ({summarise_labels(self.labels)})"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        if self.separator is None:
            return EncodedTarget(self._read_flags(rows), tuple(self.labels))
        lists = split_labels(rows.column(self.name), self.separator, reads_lists=self.reads_lists)
        items = apply_names(steps_of(lists), self.names)
        labels = append_unseen(self.labels, count_labels(items), tally.unseen_labels[self.name])
        is_present = np.zeros((len(rows), len(labels)), bool)
        is_present[np.repeat(np.arange(len(rows)), lengths_of(lists)), codes_of(items, labels)] = True
        return EncodedTarget(is_present, labels)

    def _read_flags(self, rows: Rows) -> Array:
        values = read_matrix(rows, self.name, len(self.labels))
        if (row := first_true(~_is_flag(values).all(1))) is not None:
            column = int(_is_flag(values[row]).argmin())
            problem = f"`{self.labels[column]}` of the labels `{self.name}` is {values[row, column]:g}"
            raise InputError(problem, fix="give 0 or 1", place=rows.table.place(row))
        return values.astype(bool)


def _is_flag(values: Array) -> Array:
    is_flag: Array = (values == 0) | (values == 1)
    return is_flag


def _holds_labels(cells: pl.Series, separator: str | None) -> bool:
    """Tell whether a column of text has several labels in a cell. Raise `InputError` if it could be read either way."""
    if separator is not None and cells.cast(pl.String).str.contains(separator, literal=True).any():
        return True
    if are_printed_lists(cells) or find_separator(cells) is not None:
        return True
    if (doubtful := find_doubtful_separator(cells)) is not None:
        text = cells.cast(pl.String)
        example = text.filter(text.str.contains(doubtful, literal=True))[0]
        raise InputError(
            f"{quote_cell(example)} in the target `{cells.name}` may be one class, or several labels",
            fix=f"for labels, set `data.format.label_separator` to {json.dumps(doubtful)}; "
            f"for classes, say `data.types: {{{cells.name}: category}}`",
            key=("data", "target"),
        )
    return False
