from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from layers.errors import InputError
from layers.tasks.classes.spec import Classes
from trainer.data.rows import Array, Indices
from trainer.figures.blocks import Block, TextTable
from trainer.scores.classification import Accuracy, BalancedAccuracy, LogLoss, MacroF1
from trainer.scores.metrics import Metric, Predictions
from trainer.scores.ranking import AreaUnderRoc, AveragePrecision
from trainer.tasks.base import PredictionColumn
from trainer.tasks.classes.agreement import agree_on_task
from trainer.tasks.classes.encoder import RARE_SHARE
from trainer.tasks.classes.goals import Counts, describe_goal
from trainer.tasks.classes.spans import SpanF1, find_span_notation
from trainer.tasks.classes.thresholds import choose_threshold
from trainer.tasks.evaluator_abilities import (
    AnswersOnce,
    HasPeers,
    ReconcilesRules,
    UsesThreshold,
    WeightedBatches,
)
from trainer.tasks.peers import PeerFamily
from trainer.tasks.result import EvaluationResult


class ClassEvaluator(
    UsesThreshold[Classes], ReconcilesRules[Classes], AnswersOnce[Classes], HasPeers[Classes], of=Classes
):
    """Scores and shows a target that is one class out of several, for each sample or for each step."""

    @cached_property
    def positive(self) -> int | None:
        """The index of the positive class: the one that the head's options name, or else the rarer of two classes."""
        return self.task.find_positive(self.statistics["prior"].tolist())

    @property
    def is_rare(self) -> bool:
        """Whether the positive class is so rare in training that accuracy says little."""
        has_one_each = self.positive is not None and self.task.target.timeline is None
        return has_one_each and bool(self.statistics["prior"][self.positive] < RARE_SHARE)

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        known, counted = self.task.width, [Accuracy(), MacroF1(len(labels))]
        if self.task.target.timeline is not None:
            notation = find_span_notation(self.task.target.labels)
            spans = [SpanF1(labels, notation)] if notation else []
            return [*spans, *counted, BalancedAccuracy(len(labels)), LogLoss()]
        among = None if self.positive is None else [self.positive]
        auc = AreaUnderRoc(known, samples, among=among if len(labels) == known else None)
        precision = AveragePrecision(known, samples, among=among)
        first = [precision, auc, *counted] if self.is_rare else [*counted, auc, precision]
        return [*first, BalancedAccuracy(len(labels)), LogLoss()]

    def answers(self, values: Array) -> Array:
        scores = values
        if self.task.options.class_weights or self.task.decision.is_balanced:
            weights = self.task.compute_answer_weights(self.statistics["prior"].tolist())
            scores = values if weights is None else values * weights
        if (threshold := self.statistics.get("threshold")) is not None:
            scores = scores.copy()
            scores[:, self.positive] = np.where(values[:, self.positive] >= threshold, np.inf, -np.inf)
        return np.asarray(scores.argmax(1))

    @property
    def aspects(self) -> Sequence[str]:
        return self.task.target.labels

    @property
    def main_aspect(self) -> int | None:
        return self.positive

    def choose_aspects(self, values: Array) -> Indices:
        return self.answers(values) if self.positive is None else super().choose_aspects(values)

    def measure(self, values: Array, actual: Array | None) -> Array:
        return values

    def doubt(self, batch: Predictions) -> Array:
        """Give the probability that the class is another than the true one. An unseen class has no probability."""
        is_true = np.arange(self.task.width) == batch.actual[:, None]
        others: Array = (batch.values * ~is_true).sum(1)
        return others

    def describe_aspect(self, aspect: int) -> str:
        return f"probability of {self.aspects[aspect]}"

    def fit_peer(
        self, family: PeerFamily, features: Any, actual: Array, weights: Array
    ) -> Callable[[Any], Array]:
        model = family.fit_classifier(features, actual, weights)

        def predict(features: Any) -> Array:
            probabilities = np.zeros((features.shape[0], self.task.width))
            probabilities[:, model.classes_] = model.predict_proba(features)
            return probabilities

        return predict

    def reconcile(self, others: Sequence[Self], *, has_given_threshold: bool) -> Classes:
        return agree_on_task([self, *others], has_given_threshold=has_given_threshold)

    @property
    def tuned_statistics(self) -> Sequence[str]:
        if self.task.decision.goal is not None:
            return ["threshold", "outcomes"]
        return ["threshold"] if isinstance(self.task.decision.threshold, str) else []

    @property
    def threshold(self) -> float | None:
        if "threshold" in self.statistics:
            return float(self.statistics["threshold"])
        if self.task.width > 2 or self.positive is None:
            return None
        weights = self.task.compute_answer_weights(self.statistics["prior"].tolist()) or [1.0, 1.0]
        return 1 - weights[self.positive] / sum(weights)

    def describe_threshold(self) -> str:
        label, threshold = self.task.target.labels[self.positive or 0], float(self.statistics["threshold"])
        return f"`{self.name}` is `{label}` from a threshold of {threshold:.3g} on"

    def describe_tuning(self, test: EvaluationResult | None) -> str:
        if (goal := self.task.decision.goal) is None:
            return self.describe_threshold()
        found = None
        if test is not None:
            chosen, actual, weights = map(test.detail, ("chosen", "actual", "entry_weights"))
            found = Counts.of(chosen == self.positive, actual == self.positive, weights)
        label, counts = (
            self.task.target.labels[self.positive or 0],
            Counts(*self.statistics["outcomes"].tolist()),
        )
        return f"{self.describe_threshold()}. {describe_goal(goal, label, counts, found)}"

    def tune(self, batches: WeightedBatches) -> dict[str, Array]:
        parts = [
            (batch.values[:, self.positive], batch.actual == self.positive, weights[batch.owners])
            for batch, weights in batches
        ]
        chances, is_positive, weights = map(np.concatenate, zip(*parts, strict=True))
        decision = self.task.decision
        threshold = choose_threshold(decision.goal or str(decision.threshold), chances, is_positive, weights)
        found = {"threshold": threshold, "outcomes": Counts.of(chances >= threshold, is_positive, weights)}
        return {name: np.array(found[name]) for name in self.tuned_statistics}

    def use_threshold(self, threshold: float) -> None:
        if self.positive is None:
            problem = f"`{self.name}` has {self.task.width} classes, and none is `positive`"
            raise InputError(problem, fix="train with `positive` on its head", place="--threshold")
        super().use_threshold(threshold)

    def baseline(self, constant: Predictions) -> Predictions:
        return replace(constant, answers=constant.values.argmax(1))

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        return pl.Series(labels).gather(actual)

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        labels = self.task.target.labels
        # Indexed, since `gather` would take a fifth of a served row's time.
        chosen = pl.Series(self.name, labels)[self.answers(values)]
        answers = PredictionColumn(chosen, holds_labels=True)
        if self.task.target.timeline:
            return [answers]
        return [answers, *make_probability_columns(self.name, labels, values)]

    def errors(self, batch: Predictions) -> Array:
        """Give the probability of the chosen class for each wrong answer, and 0 for each right one."""
        return np.where(batch.answers == batch.actual, 0, _get_confidence(batch))

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        return labels[int(actual)]

    def predicted_text(self, values: Array) -> str:
        label = super().predicted_text(values)
        if self.task.target.timeline:
            return label
        chosen = self.answers(values[None])[0]
        return f"{label} ({values[chosen]:.1%})"

    def baseline_text(self, values: Array) -> str:
        return f"the commonest class in training, {self.task.target.labels[values.argmax()]}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        details = {"actual": batch.actual, "chosen": batch.answers, "confidence": _get_confidence(batch)}
        if self.positive is not None:
            details["chance"] = batch.values[:, self.positive].copy()
        return details

    def advice(self, result: EvaluationResult) -> TextTable | None:
        from trainer.tasks.classes.positive import tabulate_thresholds

        if self.positive is not None and self._looks_for_one:
            return tabulate_thresholds(result, self.positive)
        return None

    @property
    def _looks_for_one(self) -> bool:
        """Whether the user is likely to care about finding the positive class more than about the others."""
        decision = self.task.decision
        return self.is_rare or decision.threshold is not None or decision.positive is not None

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from trainer.tasks.classes.positive import draw_positive_blocks
        from trainer.tasks.classes.report import draw_class_blocks

        if self.positive is not None and self._looks_for_one:
            yield from draw_positive_blocks(result, self.positive)
        yield from draw_class_blocks(result)


def _get_confidence(batch: Predictions) -> Array:
    """Give the probability of the class that was chosen for each entry."""
    return np.take_along_axis(batch.values, batch.answers[:, None], 1)[:, 0]


def make_probability_columns(name: str, labels: Sequence[str], values: Array) -> list[PredictionColumn]:
    return [PredictionColumn(pl.Series(f"{name}_p_{label}", values[:, i])) for i, label in enumerate(labels)]
