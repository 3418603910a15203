"""What was predicted for one target, beside the truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layers.graph import Target
from trainer.data.rows import Array, Field, Indices, Ragged, values_of


@dataclass(frozen=True)
class Outcome:
    """An entry is a sample, or one step of a sample if the target has a value for each."""

    target: Target
    prediction: Field
    truth: Field
    labels: tuple[str, ...]
    """What `truth` indexes: the target's classes, then any that training never saw."""

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def actual(self) -> Array:
        return values_of(self.truth)

    @property
    def predicted(self) -> Array:
        """For each entry, a row of probabilities or a number."""
        return values_of(self.prediction)

    @cached_property
    def chosen(self) -> Array:
        """For each entry, the likeliest class or the number."""
        return self.predicted if self.target.labels is None else self.predicted.argmax(1)

    @cached_property
    def owners(self) -> Indices:
        """The sample that each entry belongs to."""
        return np.repeat(np.arange(len(self)), self.truth.lengths if isinstance(self.truth, Ragged) else 1)
