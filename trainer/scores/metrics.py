"""Metrics over a whole split, with the definitions of scikit-learn.

They are written out because they run every epoch and on every bootstrap sample, where that library's input
checks would cost more than the arithmetic. A metric that the rows leave undefined is left out.
"""

import math

import numpy as np

from layers.graph import Target
from trainer.data.rows import Array, Field, Ragged, values_of
from trainer.scores.spans import are_bio, span_f1

Scores = dict[str, dict[str, float]]
"""By target, then by metric."""


def metric_names(target: Target) -> list[str]:
    """What is reported for such a target: the loss, the headline metric, then the others."""
    if target.labels is None:
        return ["loss", "rmse", "mae", "r2"]
    if target.timeline is None:
        return ["loss", "accuracy", "f1_macro", "auc"]
    return ["loss", *["span_f1"] * are_bio(target.labels), "accuracy", "f1_macro"]


def metrics(target: Target, prediction: Field, truth: Field, labels: tuple[str, ...]) -> dict[str, float]:
    """`truth` indexes `labels`, which may go on past the classes that `prediction` has probabilities for."""
    predicted, actual = values_of(prediction), values_of(truth)
    if not len(actual):
        return {}
    if target.labels is None:
        found = _regression(predicted, actual)
    else:
        chosen = predicted.argmax(1)
        found = {"accuracy": np.mean(chosen == actual), "f1_macro": _f1_macro(chosen, actual)}
        if isinstance(truth, Ragged):
            found["span_f1"] = span_f1(chosen, truth, labels)
        else:
            found["auc"] = _auc(predicted, actual)
    return {name: float(found[name]) for name in metric_names(target)[1:] if math.isfinite(found[name])}


def _regression(predicted: Array, actual: Array) -> dict[str, float]:
    errors = predicted - actual
    squared, variance = np.mean(errors**2), actual.var()
    return {
        "rmse": math.sqrt(squared),
        "mae": np.abs(errors).mean(),
        "r2": 1 - squared / variance if variance else math.nan,
    }


def _f1_macro(chosen: Array, actual: Array) -> float:
    """Over the classes that are either present or predicted."""
    size = max(chosen.max(), actual.max()) + 1
    mentions = np.bincount(chosen, minlength=size) + np.bincount(actual, minlength=size)
    hits = np.bincount(actual[chosen == actual], minlength=size)
    return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))


def _auc(probabilities: Array, actual: Array) -> float:
    """Each class that is present against the rest, averaged."""
    counts = np.bincount(actual, minlength=probabilities.shape[1])[: probabilities.shape[1]]
    present = np.flatnonzero((counts > 0) & (counts < len(actual)))
    if len(counts) == len(present) == 2 and counts.sum() == len(actual):
        present = present[1:]
    areas = [binary_auc(probabilities[:, label], actual == label) for label in present]
    return sum(areas) / len(areas) if areas else math.nan


def binary_auc(scores: Array, is_positive: Array) -> float:
    """The chance that a positive outranks a negative, with ties counting half.

    >>> binary_auc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))
