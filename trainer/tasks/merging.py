"""One evaluator that stands for several models, whose predictions are averaged."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layers.tasks.base import Task
from trainer.tasks.base import Evaluator
from trainer.tasks.evaluator_abilities import ReconcilesRules


def merge_evaluators(
    first: Evaluator[Task], others: Sequence[Any], *, has_given_threshold: bool
) -> Evaluator[Task]:
    """Make an evaluator with the mean of each statistic that all the models have. `others` are of the class of `first`.

    Raise `InputError` if the models turn predictions into answers by rules that conflict.
    """
    shared = [name for name in first.statistics if all(name in each.statistics for each in others)]
    means = {name: np.mean([each.statistics[name] for each in (first, *others)], 0) for name in shared}
    merged = type(first)(first.name, first.task, means)
    if isinstance(first, ReconcilesRules):
        merged.task = first.reconcile(others, has_given_threshold=has_given_threshold)
    return merged
