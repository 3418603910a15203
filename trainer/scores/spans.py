"""Spans of BIO tags, counted as CoNLL's scorer does: an `I-` tag that continues nothing starts a span."""

from collections.abc import Sequence

import numpy as np

from trainer.data.rows import Array, Ragged


def are_bio(labels: Sequence[str]) -> bool:
    return all(label == "O" or label[:2] in ("B-", "I-") or label in ("B", "I") for label in labels)


def span_f1(chosen: Array, truth: Ragged, labels: Sequence[str]) -> float:
    """A span is right if its start, its end and its type all are.

    >>> span_f1(np.array([1, 2, 0, 1]), Ragged(np.array([1, 2, 1, 2]), np.array([4])), ["O", "B-x", "I-x"])
    0.5
    """
    predicted, actual = _spans(chosen, truth, labels), _spans(truth.values, truth, labels)
    hits = len(np.intersect1d(predicted, actual, assume_unique=True))
    return 2 * hits / (len(predicted) + len(actual)) if len(predicted) + len(actual) else np.nan


def _spans(tags: Array, layout: Ragged, labels: Sequence[str]) -> Array:
    """One number for each span, which tells its start, end and type."""
    names = {label[2:]: None for label in labels}
    type_of = np.array([0 if label == "O" else 1 + list(names).index(label[2:]) for label in labels])
    types = type_of[tags]
    is_break = np.array([not label.startswith("I") for label in labels])[tags] | (types != np.roll(types, 1))
    is_break[layout.starts[layout.lengths > 0]] = True
    starts = np.flatnonzero(is_break)
    ends = np.append(starts[1:], len(tags))
    spans: Array = (starts * (len(tags) + 1) + ends) * (len(names) + 1) + types[starts]
    return spans[types[starts] > 0]
