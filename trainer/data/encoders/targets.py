"""What a network is trained to give."""

from collections import Counter
from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.graph import Target
from trainer.data.encoders.base import TargetEncoder
from trainer.data.encoders.codes import codes_of, in_order, label_counts
from trainer.data.rows import Array, Field, Rows
from trainer.data.tally import Tally

MAX_CLASSES = 10_000


class Classes(TargetEncoder):
    type: Literal["classes"] = "classes"
    labels: list[str]

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        return cls(name=values.name, labels=fit_labels(values))

    def signature(self) -> Target:
        return Target(tuple(self.labels))

    def encode(self, rows: Rows, tally: Tally) -> tuple[Field, tuple[str, ...]]:
        return self._codes(rows.column(self.name), tally)

    def _codes(self, values: pl.Series, tally: Tally) -> tuple[Array, tuple[str, ...]]:
        known = set(self.labels)
        unseen = Counter(
            {label: count for label, count in label_counts(values).items() if label not in known}
        )
        tally.unseen_labels[self.name] += unseen
        labels = (*self.labels, *in_order(unseen))
        return codes_of(values, labels).astype(np.int64), labels

    def treatment(self) -> str:
        return f"classification, {len(self.labels):,} classes"


def fit_labels(values: pl.Series) -> list[str]:
    labels = in_order(label_counts(values))
    if len(labels) < 2:
        problem = f"`{values.name}` has only one label in the training rows"
        raise InputError(problem, fix="give rows of at least two classes", key=("data", "target"))
    if len(labels) > MAX_CLASSES:
        problem = f"`{values.name}` has {len(labels):,} labels, and the limit is {MAX_CLASSES:,}"
        raise InputError(problem, fix="choose another target, or merge rare labels", key=("data", "target"))
    return labels


class Quantity(TargetEncoder):
    """A number in the user's units. The network's output stores its scale."""

    type: Literal["quantity"] = "quantity"

    def signature(self) -> Target:
        return Target()

    def encode(self, rows: Rows, tally: Tally) -> tuple[Field, tuple[str, ...]]:
        return rows.column(self.name).to_numpy().astype(np.float64), ()

    def treatment(self) -> str:
        return "regression"
