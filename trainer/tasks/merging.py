"""One evaluator that stands for several models, whose predictions are averaged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from layers.graph import Target
from layers.tasks.base import Task
from trainer.data.rows import Array
from trainer.tasks.base import Evaluator
from trainer.tasks.evaluator_abilities import ReconcilesRules


def merge_evaluators(
    first: Evaluator[Task], others: Sequence[Any], *, has_given_threshold: bool
) -> Evaluator[Task]:
    """Make an evaluator that answers as all the models do. `others` are of the class of `first`.

    Raise `InputError` if the models turn predictions into answers by rules that conflict.
    """
    merged = average_statistics(first, others)
    if isinstance(first, ReconcilesRules):
        merged.task = first.reconcile(others, has_given_threshold=has_given_threshold)
    return merged


def average_statistics(first: Evaluator[Task], others: Sequence[Evaluator[Task]]) -> Evaluator[Task]:
    """Make an evaluator with the task of `first`, and with the mean of each statistic that all the models have."""
    shared = [name for name in first.statistics if all(name in each.statistics for each in others)]
    means = {name: np.mean([each.statistics[name] for each in (first, *others)], 0) for name in shared}
    return _remake(first, first.task, means)


def relabel_evaluator(evaluator: Evaluator[Task], target: Target) -> Evaluator[Task]:
    """Adapt an evaluator to a target with more labels. A statistic of each label has its starting value for those."""
    own, task = evaluator.task.target.labels, replace(evaluator.task, target=target)
    statistics = dict(evaluator.statistics)
    for name, param in task.statistics().items():
        if statistics[name].shape != param.shape:
            statistics[name] = align_labels(statistics[name], own, target.labels, cast(float, param.init))
    return _remake(evaluator, task, statistics)


def _remake(evaluator: Evaluator[Task], task: Task, statistics: Mapping[str, Array]) -> Evaluator[Task]:
    remade = type(evaluator)(evaluator.name, task, statistics)
    remade.head = evaluator.head
    return remade


def align_labels(values: Array, own: Sequence[str], wanted: Sequence[str], fill: float = 0) -> Array:
    """Put the last axis of `values` from the order of the labels `own` into that of `wanted`. Others get `fill`.

    A fold may have trained without a rare label.

    >>> align_labels(np.array([0.25, 0.75]), "ac", "abc").tolist()
    [0.25, 0.0, 0.75]
    """
    if own == wanted:
        return values
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), fill, values.dtype)], -1)
    return padded[..., place_labels(own, wanted)]


def place_labels(own: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Give the index in `own` of each wanted label, or the length of `own` for one that it lacks."""
    place_of = {label: place for place, label in enumerate(own)}
    return [place_of.get(label, len(own)) for label in wanted]
