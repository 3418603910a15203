"""All that is kept of one target's predictions on one split."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np

from layers.tasks.base import Task
from trainer.data.rows import Array
from trainer.scores.bootstrap import Draws
from trainer.scores.metrics import MeanLoss, Metric, Predictions
from trainer.tasks.base import Evaluator

M = TypeVar("M", bound=Metric)
Scope = Literal["loss", "scores", "report"]
"""What an evaluation computes: the loss alone, every metric, or every metric and the details for a report."""


class EvaluationResult:
    """The metrics and details of one target on one split. It takes in batches, and keeps a few numbers for each
    sample."""

    def __init__(self, evaluator: Evaluator[Task], labels: Sequence[str], samples: int, scope: Scope) -> None:
        self.evaluator = evaluator
        self.labels = labels
        self.samples = samples
        self.scope = scope
        self.metrics = [MeanLoss(), *([] if scope == "loss" else evaluator.metrics(labels, samples))]
        self._kept: defaultdict[str, list[Array]] = defaultdict(list)

    def add(self, batch: Predictions, weights: Array) -> None:
        """Take in the next batch of predictions, with the `(samples,)` weights of its samples."""
        for metric in self.metrics:
            metric.update(batch)
        kept = {"weights": weights}
        if self.scope == "report":
            errors = np.bincount(batch.owners, np.nan_to_num(self.evaluator.errors(batch)), batch.samples)
            kept |= {
                "errors": errors,
                "entry_weights": weights[batch.owners],
                **self.evaluator.details(batch),
            }
        for name, values in kept.items():
            self._kept[name].append(values)

    def detail(self, name: str) -> Array:
        """Give an array that was kept for the whole split.

        `name` is a key of `Evaluator.details`, or `errors` for each sample's error, or `entry_weights`.
        """
        return np.concatenate(self._kept[name])

    @cached_property
    def weights(self) -> Array:
        """The weight of each sample of the split, as `(samples, 1)`."""
        return self.detail("weights")[:, None]

    def get_metric(self, kind: type[M]) -> M:
        return next(metric for metric in self.metrics if isinstance(metric, kind))

    def score_resamples(self, counts: Array) -> Draws:
        """Compute each metric on several resamples. `counts`, `(samples, resamples)`, says how often each sample
        occurs."""
        weights = counts * self.weights
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN where a metric is not defined
            return {metric.name: metric.compute(weights) for metric in self.metrics}

    @cached_property
    def scores(self) -> dict[str, float]:
        """The value of each metric on the whole split, without the metrics that these rows leave undefined."""
        values = {
            name: float(each[0]) for name, each in self.score_resamples(np.ones_like(self.weights)).items()
        }
        return {name: value for name, value in values.items() if math.isfinite(value)}
