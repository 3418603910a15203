"""A target that is one class out of several, for each sample or for each step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from layers.errors import InputError
from layers.graph import Target
from trainer.config.data import DataConfig
from trainer.data.codes import codes_of, count_labels, sort_labels
from trainer.data.rows import Field, Rows, Split, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.figures.formatting import shorten
from trainer.inputs.base import InputEncoder
from trainer.tasks.abilities import ChoosesObjective
from trainer.tasks.base import EncodedTarget, flatten_steps
from trainer.tasks.classes.names import apply_names, name_labels, parse_integer
from trainer.tasks.recipe import Recipe
from trainer.tasks.table_recipe import ClassTableRecipe

MAX_CLASSES = 10_000
NAMES_SHOWN, CHARACTERS_SHOWN = 10, 60
RARE_SHARE = 0.15
"""A class with less than this share of the rows is rare. A model that never finds such a class is still accurate."""


class ClassEncoder(ChoosesObjective, kind="classes"):
    """Encodes a target that is one class out of several as the index of its label."""

    is_fallback = True

    labels: list[str]
    names: dict[str, str] = {}
    """The names that `data.labels` gives the classes, by the integer that stands for each in the data."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        is_one_each = not field.is_array and (field.timeline is not None or not field.is_list)
        return field.type in ("category", "tokens") and is_one_each

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        names = data.label_names(field.name)
        found = count_labels(flatten_steps(field.column) if field.timeline else field.column)
        labels = name_labels(field.name, found, names)
        if len(labels) < 2:
            problem = f"`{field.name}` has only one label in the training rows"
            raise InputError(problem, fix="give rows of at least two classes", key=("data", "target"))
        check_label_count(field.name, labels)
        return cls(name=field.name, timeline=field.timeline, labels=labels, names=names)

    def signature(self) -> Target:
        return Target("classes", tuple(self.labels), timeline=self.timeline)

    def treatment(self) -> str:
        task = f"a tag for each step of `{self.timeline}`" if self.timeline else "classification"
        return f"{task}, {len(self.labels):,} classes ({summarise_labels(self.labels)})"

    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        entries = apply_names(self.read_entries(rows), self.names)
        is_of_tokens = self.timeline is not None and values_of(inputs[self.timeline]).dtype.kind in "iu"
        if is_of_tokens and all(map(parse_integer, self.labels)):
            tally.remarks.append(
                f"the tags of `{self.name}` are integers, so there is no `span_f1`; if they mark spans, "
                f"name them, as in `data.labels: {{{self.name}: [O, B-PER, I-PER]}}`"
            )
        labels = append_unseen(self.labels, count_labels(entries), tally.unseen_labels[self.name])
        return self.from_entries(rows, codes_of(entries, labels).astype(np.int64), labels)

    def recipe(self) -> Recipe:
        return Recipe(table=ClassTableRecipe)

    def leading_metric(self, training: Split) -> str | None:
        if self.timeline is not None or len(self.labels) != 2:
            return None
        share = np.mean(values_of(training.samples.targets[self.name])[training.rows] == 1)
        return "average_precision" if min(share, 1 - share) < RARE_SHARE else None


def check_label_count(name: str, labels: Sequence[str]) -> None:
    """Raise `InputError` if the target called `name` has more labels than a head can have."""
    if len(labels) > MAX_CLASSES:
        problem = f"`{name}` has {len(labels):,} labels, and the limit is {MAX_CLASSES:,}"
        raise InputError(problem, fix="choose another target, or merge rare labels", key=("data", "target"))


def append_unseen(known: Sequence[str], found: Counter[str], unseen: Counter[str]) -> tuple[str, ...]:
    """List the known labels, then any others that were found. The counts of those others are added to `unseen`."""
    others = sort_labels(found.keys() - known)
    unseen.update({label: found[label] for label in others})
    return (*known, *others)


def summarise_labels(labels: Sequence[str]) -> str:
    """Join the labels for a message. If they are many or long, only the first three are named."""
    names = [shorten(" ".join(label.split()), 24) for label in labels[:NAMES_SHOWN]]
    all_fit = len(labels) <= NAMES_SHOWN and (len(names) <= 3 or sum(map(len, names)) <= CHARACTERS_SHOWN)
    return ", ".join(names if all_fit else [*names[:3], "…"])
