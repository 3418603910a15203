from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from layers.tasks.classes.spec import Classes
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.scores.classification import Accuracy, BalancedAccuracy, LogLoss, MacroF1
from trainer.scores.metrics import Metric, Predictions
from trainer.scores.ranking import AreaUnderRoc, AveragePrecision
from trainer.tasks.base import Evaluator, PredictionColumn
from trainer.tasks.classes.spans import SpanF1, are_bio
from trainer.tasks.result import EvaluationResult


class ClassEvaluator(Evaluator[Classes], of=Classes):
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        known, counted = self.task.width, [Accuracy(), MacroF1(len(labels))]
        if self.task.target.timeline is not None:
            spans = [SpanF1(labels)] if are_bio(self.task.target.labels) else []
            return [*spans, *counted, BalancedAccuracy(len(labels)), LogLoss()]
        rarer = [1 - int(self.statistics["prior"].argmax())] if known == 2 else None
        return [
            *counted,
            AreaUnderRoc(known, samples, among=rarer if len(labels) == 2 else None),
            AveragePrecision(known, samples, among=rarer),
            BalancedAccuracy(len(labels)),
            LogLoss(),
        ]

    def answers(self, values: Array) -> Array:
        likeliest: Array = values.argmax(1)
        return likeliest

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        labels = self.task.target.labels
        answers = PredictionColumn(
            pl.Series(self.name, labels).gather(self.answers(values)), holds_labels=True
        )
        return (
            [answers]
            if self.task.target.timeline
            else [answers, *probability_columns(self.name, labels, values)]
        )

    def errors(self, batch: Predictions) -> Array:
        """The confidence in a wrong answer."""
        return np.where(batch.answers == batch.actual, 0, batch.values.max(1))

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        return labels[int(actual)]

    def predicted_text(self, values: Array) -> str:
        label = super().predicted_text(values)
        return label if self.task.target.timeline else f"{label} ({values.max():.1%})"

    def baseline_text(self, values: Array) -> str:
        return f"the commonest class in training, {super().predicted_text(values)}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        return {"actual": batch.actual, "chosen": batch.answers, "confidence": batch.values.max(1)}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from trainer.tasks.classes.report import class_blocks

        return class_blocks(result)


def probability_columns(name: str, labels: Sequence[str], values: Array) -> list[PredictionColumn]:
    return [PredictionColumn(pl.Series(f"{name}_p_{label}", values[:, i])) for i, label in enumerate(labels)]
