"""Scoring a network on labelled samples, beside a baseline."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from layers.tasks.base import Task
from trainer.data.rows import Array, Ragged, Samples
from trainer.evaluation.own_metrics import OwnScore
from trainer.inference.predictor import Chunk, Predictor
from trainer.scores.metrics import Predictions, Scores
from trainer.tasks.base import Evaluator
from trainer.tasks.result import EvaluationResult, Scope


class Evaluation:
    """The scores of a network on a split, accumulated from chunks of predictions.

    `scope` says what is computed and kept: only the loss, every metric, or also the details for a report.
    """

    def __init__(self, predictor: Predictor, scope: Scope = "scores", own: Sequence[OwnScore] = ()) -> None:
        self.predictor = predictor
        self.network = predictor.network
        self.split = split = predictor.sampler.split
        self.own = own
        self.results = {
            name: EvaluationResult(evaluator, split.samples.labels[name], len(self.predictor.sampler), scope)
            for name, evaluator in self.predictor.evaluators.items()
        }
        for target, result in self.results.items():
            result.metrics += [
                each.make_metric(result.evaluator) for each in own if target in (each.targets or [target])
            ]

    @classmethod
    def of(cls, predictor: Predictor, scope: Scope = "scores", own: Sequence[OwnScore] = ()) -> Self:
        """Predict the whole split, and score it."""
        evaluation = cls(predictor, scope, own)
        for chunk in evaluation.predictor.chunks():
            evaluation.add(chunk)
        return evaluation

    def add(self, chunk: Chunk) -> None:
        for name, result in self.results.items():
            result.add(collect_predictions(chunk, name, self.predictor), get_sample_weights(chunk.samples))

    @property
    def scores(self) -> Scores:
        return {name: result.scores for name, result in self.results.items()}

    @cached_property
    def baseline(self) -> Scores:
        """The scores of a rule that needs no network: for most tasks, always giving the best constant answer."""
        plain = Evaluation(self.predictor, own=self.own)
        for chunk in map(plain.predictor.constant, plain.predictor.chunk_indices()):
            for name, result in plain.results.items():
                constant = collect_predictions(chunk, name, plain.predictor)
                result.add(result.evaluator.baseline(constant), get_sample_weights(chunk.samples))
        return plain.scores


def collect_predictions(chunk: Chunk, target: str, predictor: Predictor) -> Predictions:
    """Gather one target's predictions, truth and losses from a chunk of the network's outputs."""
    actual = predictor.actual(chunk.samples, target)
    values, losses = predictor.values(chunk, target), predictor.losses(chunk, target)
    return pair_with_truth(predictor.evaluators[target], chunk.samples, values, actual, losses)


def pair_with_truth(
    evaluator: Evaluator[Task], samples: Samples, values: Array, actual: Array, losses: Array
) -> Predictions:
    """Bundle one target's predictions, true values and losses as a batch for the metrics.

    The arrays have a row for each sample, or for each step of a sequence. Steps with a blank target are left out.
    """
    field, owners = samples.targets[evaluator.name], np.arange(samples.count)
    if isinstance(field, Ragged):
        owners = np.repeat(owners, field.lengths)
    if filled := samples.filled.get(evaluator.name):
        values, actual, owners, losses = (each[filled.values] for each in (values, actual, owners, losses))
    answers = _pad_unseen_labels(evaluator.answers(values), actual)
    context = samples.context.get(evaluator.name, {})
    return Predictions(values, answers, actual, owners, samples.count, losses, context)


def _pad_unseen_labels(answers: Array, actual: Array) -> Array:
    """Pad multi-label predictions with a column of zeros for each label in `actual` that training never saw."""
    if answers.ndim == actual.ndim == 2 and answers.shape[1] < actual.shape[1]:
        return np.pad(answers, [(0, 0), (0, actual.shape[1] - answers.shape[1])])
    return answers


def get_sample_weights(samples: Samples) -> Array:
    return np.ones(samples.count) if samples.weights is None else samples.weights
