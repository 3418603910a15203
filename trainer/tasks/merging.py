"""One evaluator that stands for several models, whose predictions are averaged."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from trainer.tasks.base import Evaluator
from trainer.tasks.evaluator_abilities import ReconcilesRules

E = TypeVar("E", bound=Evaluator[Any])


def merge_evaluators(first: E, others: Sequence[E], *, has_given_threshold: bool) -> E:
    """Make an evaluator with the mean of each statistic that all the models have.

    Raise `InputError` if the models turn predictions into answers by rules that conflict.
    """
    shared = [name for name in first.statistics if all(name in each.statistics for each in others)]
    means = {name: np.mean([each.statistics[name] for each in (first, *others)], 0) for name in shared}
    merged = type(first)(first.name, first.task, means)
    if isinstance(first, ReconcilesRules):
        merged.task = first.reconcile(others, has_given_threshold=has_given_threshold)
    return merged
