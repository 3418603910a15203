from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from layers.tasks.labels.spec import Labels
from trainer.data.rows import Array, as_lists
from trainer.figures.blocks import Block
from trainer.scores.classification import Accuracy, MacroF1, MicroF1
from trainer.scores.metrics import Metric, Predictions
from trainer.scores.ranking import AveragePrecision
from trainer.tasks.base import PredictionColumn
from trainer.tasks.classes.evaluator import make_probability_columns
from trainer.tasks.evaluator_abilities import AnswersOnce, HasPeers, UsesThreshold, WeightedBatches
from trainer.tasks.labels.thresholds import choose_thresholds
from trainer.tasks.peers import PeerFamily
from trainer.tasks.result import EvaluationResult


class LabelsEvaluator(UsesThreshold[Labels], AnswersOnce[Labels], HasPeers[Labels], of=Labels):
    """Scores and shows a target that is any number of labels, each with a threshold of its own."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [
            MicroF1(len(labels)),
            MacroF1(len(labels)),
            AveragePrecision(self.task.width, samples),
            Accuracy(),
        ]

    def answers(self, values: Array) -> Array:
        is_chosen: Array = values >= self.statistics["threshold"]
        return is_chosen

    @property
    def aspects(self) -> Sequence[str]:
        return self.task.target.labels

    @property
    def main_aspect(self) -> int | None:
        return None

    def measure(self, values: Array, actual: Array | None) -> Array:
        return values

    def describe_aspect(self, aspect: int) -> str:
        return f"probability of {self.aspects[aspect]}"

    def fit_peer(
        self, family: PeerFamily, features: Any, actual: Array, weights: Array
    ) -> Callable[[Any], Array]:
        varied = np.flatnonzero(actual.min(0) < actual.max(0))
        models = {label: family.fit_classifier(features, actual[:, label], weights) for label in varied}

        def predict(features: Any) -> Array:
            probabilities = np.tile(actual[0].astype(float), (features.shape[0], 1))
            for label, model in models.items():
                probabilities[:, label] = model.predict_proba(features)[:, 1]
            return probabilities

        return predict

    @property
    def tuned_statistics(self) -> Sequence[str]:
        return [] if isinstance(self.task.decision.threshold, int | float) else ["threshold"]

    @property
    def threshold(self) -> dict[str, float]:
        return dict(zip(self.task.target.labels, self.statistics["threshold"].tolist(), strict=True))

    def describe_threshold(self) -> str:
        thresholds = self.statistics["threshold"]
        return f"the labels of `{self.name}` have thresholds from {thresholds.min():.3g} to {thresholds.max():.3g}"

    def tune(self, batches: WeightedBatches) -> dict[str, Array]:
        return {"threshold": choose_thresholds(batches, self.task.width)}

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        labels, is_chosen = self.task.target.labels, self.answers(values)
        chosen = as_lists(pl.Series(self.name, labels).gather(np.nonzero(is_chosen)[1]), is_chosen.sum(1))
        return [PredictionColumn(chosen), *make_probability_columns(self.name, labels, values)]

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        return as_lists(pl.Series(labels).gather(np.nonzero(actual)[1]), actual.sum(1))

    def errors(self, batch: Predictions) -> Array:
        """Sum, over each sample's wrongly decided labels, how far the probability is from the truth."""
        gaps = np.abs(batch.actual[:, : self.task.width] - batch.values)
        errors: Array = (gaps * (batch.answers != batch.actual)[:, : self.task.width]).sum(1)
        return errors

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        return ", ".join(compress(labels, actual)) or "no label"

    def baseline_text(self, values: Array) -> str:
        return f"with each label's share in training, which gives {self.predicted_text(values)}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        return {"actual": batch.actual.sum(1), "chosen": batch.answers.sum(1)}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from trainer.tasks.labels.report import draw_label_blocks

        return draw_label_blocks(result)
