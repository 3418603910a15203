"""Classification in more detail than one number: by class, by threshold and by confidence."""

from dataclasses import dataclass

import numpy as np

from trainer.data.rows import Array
from trainer.scores.outcome import Outcome


@dataclass(frozen=True)
class ClassFigures:
    """An entry for each label. A ratio with nothing to count is NaN."""

    support: Array
    precision: Array
    recall: Array
    f1: Array


def class_figures(outcome: Outcome) -> ClassFigures:
    actual, chosen = outcome.actual, outcome.chosen
    support, picked, hits = (
        np.bincount(codes, minlength=len(outcome.labels))
        for codes in (actual, chosen, actual[chosen == actual])
    )
    with np.errstate(invalid="ignore"):
        return ClassFigures(support, hits / picked, hits / support, 2 * hits / (support + picked))


def roc(scores: Array, is_positive: Array) -> tuple[Array, Array]:
    """The false and true positive rates at each distinct threshold, from the origin on.

    >>> roc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    (array([0. , 0. , 0.5, 1. ]), array([0. , 0.5, 1. , 1. ]))
    """
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    true = np.append(0, np.cumsum(is_positive[order])[ends])
    false = np.append(0, ends + 1) - true
    return false / false[-1], true / true[-1]


def calibration(probabilities: Array, came_true: Array, bins: int = 10) -> tuple[Array, Array, Array]:
    """For each bin of equal width that is not empty: its mean probability, its share true, and its size.

    >>> calibration(np.array([0.2, 0.8, 1.0]), np.array([False, False, True]), bins=2)
    (array([0.2, 0.9]), array([0. , 0.5]), array([1, 2]))
    """
    slots = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
    sizes = np.bincount(slots)
    stated, observed = (np.bincount(slots, each)[sizes > 0] for each in (probabilities, came_true))
    sizes = sizes[sizes > 0]
    return stated / sizes, observed / sizes, sizes
