"""The scores of sequences, on the decoded output."""

import operator

import numpy as np
from rapidfuzz.distance import Levenshtein

from layers.tasks.sequence.target import NOTHING, Unit
from trainer.data.rows import Array
from trainer.scores.classification import Accuracy
from trainer.scores.metrics import Predictions, SumMetric, Terms


def list_codes(padded: Array) -> list[list[int]]:
    """Give each row's codes without its padding."""
    return [row[row != NOTHING].tolist() for row in padded]


def count_edits(batch: Predictions) -> Array:
    """Count the fewest insertions, deletions and substitutions that turn each answer into the truth."""
    return np.array(
        list(map(Levenshtein.distance, list_codes(batch.answers), list_codes(batch.actual))), float
    )


class ErrorRate(SumMetric, name="error_rate", higher_is_better=False):
    """All the edits over all the true units: the character or word error rate. It can exceed 1."""

    def __init__(self, unit: Unit) -> None:
        super().__init__()
        self.unit = unit

    def definition(self) -> dict[str, object]:
        return {"unit": self.unit}

    def terms(self, batch: Predictions) -> Terms:
        return np.column_stack([count_edits(batch), np.count_nonzero(batch.actual, axis=1)])


class ExactMatch(Accuracy):
    """The share of the sequences that are all right."""

    def values(self, batch: Predictions) -> Array:
        return np.array(list(map(operator.eq, list_codes(batch.answers), list_codes(batch.actual))), bool)
