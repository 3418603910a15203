"""Spans of BIO tags, counted as CoNLL's scorer does: an `I-` tag that continues nothing starts a span."""

from collections.abc import Sequence

import numpy as np

from trainer.data.rows import Array, Indices
from trainer.scores.metrics import Predictions, SumMetric, Terms

NO_SPAN = -1


def are_bio(labels: Sequence[str]) -> bool:
    return all(label == "O" or label[:2] in ("B-", "I-") or label in ("B", "I") for label in labels)


class SpanF1(SumMetric, name="span_f1", higher_is_better=True):
    """A span is right if its start, its end and its type all are."""

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        numbers = {name: number for number, name in enumerate({label[2:]: None for label in labels})}
        self._types = np.array([NO_SPAN if label == "O" else numbers[label[2:]] for label in labels])
        self._continues = np.array([label.startswith("I") for label in labels])

    def terms(self, batch: Predictions) -> Terms:
        """Each span is counted at its first step."""
        chosen, actual = (self._spans(tags, batch.owners) for tags in (batch.answers, batch.actual))
        is_chosen, is_actual = chosen[:, 0] != NO_SPAN, actual[:, 0] != NO_SPAN
        is_right = is_actual & (chosen == actual).all(1)
        return np.column_stack([2.0 * is_right, is_chosen.astype(float) + is_actual])

    def _spans(self, tags: Array, owners: Indices) -> Array:
        """`(steps, 2)`: the type and the end of the span that starts at each step, if one does."""
        types = self._types[tags]
        goes_on = (
            self._continues[tags]
            & (np.diff(types, prepend=NO_SPAN) == 0)
            & (np.diff(owners, prepend=-1) == 0)
        )
        starts = np.flatnonzero(~goes_on)
        spans = np.full((len(tags), 2), NO_SPAN)
        spans[starts] = np.column_stack([types[starts], np.append(starts, len(tags))[1:]])
        return spans
