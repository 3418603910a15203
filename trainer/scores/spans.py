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
    right, predicted, actual = map(len, span_starts(chosen, truth, labels))
    return 2 * right / (predicted + actual) if predicted + actual else np.nan


def span_starts(chosen: Array, truth: Ragged, labels: Sequence[str]) -> tuple[Array, Array, Array]:
    """The first steps of the spans that are right, of those predicted, and of the true ones."""
    (starts, ends, types), (true_starts, true_ends, true_types) = (
        _spans(tags, truth, labels) for tags in (chosen, truth.values)
    )
    shared, mine, theirs = np.intersect1d(starts, true_starts, assume_unique=True, return_indices=True)
    return (
        shared[(ends[mine] == true_ends[theirs]) & (types[mine] == true_types[theirs])],
        starts,
        true_starts,
    )


def _spans(tags: Array, layout: Ragged, labels: Sequence[str]) -> tuple[Array, Array, Array]:
    """The start, the end and the type of each span."""
    names = {label[2:]: None for label in labels}
    type_of = np.array([0 if label == "O" else 1 + list(names).index(label[2:]) for label in labels])
    types = type_of[tags]
    is_break = np.array([not label.startswith("I") for label in labels])[tags] | (types != np.roll(types, 1))
    is_break[layout.starts[layout.lengths > 0]] = True
    starts = np.flatnonzero(is_break)
    ends = np.append(starts[1:], len(tags))
    is_span = types[starts] > 0
    return starts[is_span], ends[is_span], types[starts[is_span]]
