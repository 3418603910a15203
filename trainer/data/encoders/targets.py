"""What a network is trained to give: one value for each sample, or for each step of a ragged input."""

from abc import abstractmethod
from collections import Counter
from typing import Literal

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.graph import Target
from layers.options import Options
from trainer.data.encoders.codes import codes_of, in_order, label_counts
from trainer.data.encoders.sequences import lengths_of, steps_of
from trainer.data.rows import Array, Field, Ragged, Rows
from trainer.data.tally import Tally

MAX_CLASSES = 10_000


class TargetEncoder(Options):
    name: str
    timeline: str | None
    """The input whose steps each have a value."""

    @abstractmethod
    def signature(self) -> Target: ...

    @abstractmethod
    def treatment(self) -> str: ...

    @abstractmethod
    def _encode(self, values: pl.Series, tally: Tally) -> tuple[Array, tuple[str, ...]]: ...

    def encode(self, rows: Rows, tally: Tally) -> tuple[Field, tuple[str, ...]]:
        """The values, and the labels that they index."""
        column = rows.column(self.name)
        if self.timeline is None:
            return self._encode(column, tally)
        values, labels = self._encode(steps_of(column), tally)
        return Ragged(values, lengths_of(column)), labels


class Classes(TargetEncoder):
    type: Literal["classes"] = "classes"
    labels: list[str]

    def signature(self) -> Target:
        return Target(tuple(self.labels), self.timeline)

    def _encode(self, values: pl.Series, tally: Tally) -> tuple[Array, tuple[str, ...]]:
        known = set(self.labels)
        unseen = Counter(
            {label: count for label, count in label_counts(values).items() if label not in known}
        )
        tally.unseen_labels[self.name] += unseen
        labels = (*self.labels, *in_order(unseen))
        return codes_of(values, labels).astype(np.int64), labels

    def treatment(self) -> str:
        task = f"a tag for each step of `{self.timeline}`" if self.timeline else "classification"
        return f"{task}, {len(self.labels):,} classes"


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
        return Target(None, self.timeline)

    def _encode(self, values: pl.Series, tally: Tally) -> tuple[Array, tuple[str, ...]]:
        return values.to_numpy().astype(np.float64), ()

    def treatment(self) -> str:
        return f"regression at each step of `{self.timeline}`" if self.timeline else "regression"
