from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import polars as pl

from layers.tasks.next_token.spec import NextToken
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.metrics import MeanMetric, Metric, Predictions
from trainer.tasks.base import Evaluator, PredictionColumn
from trainer.tasks.result import EvaluationResult


def measure_surprise(batch: Predictions) -> Array:
    """Give the negative logarithm of the probability of each actual token, in nats."""
    chances = np.take_along_axis(batch.values, batch.actual[:, None], 1)[:, 0]
    return np.asarray(-np.log(np.maximum(chances, np.finfo(float).tiny)))


class Perplexity(MeanMetric, name="perplexity", higher_is_better=False):
    """Perplexity: the number of equally likely tokens that would be as hard to choose from as the model finds the
    next."""

    def values(self, batch: Predictions) -> Array:
        return measure_surprise(batch)

    def formula(self, sums: Array) -> Array:
        return np.exp(super().formula(sums))


class NextTokenEvaluator(Evaluator[NextToken], of=NextToken):
    """Scores and shows a model that predicts the next token at each step of a text."""

    lists_mistakes = False

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [Perplexity()]

    def answers(self, values: Array) -> Array:
        """Choose the likeliest token at each step, but never the unknown token."""
        return np.asarray(1 + values[:, 1:].argmax(1))

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        tokens = pl.Series(self.name, self.task.target.labels).gather(self.answers(values))
        return [PredictionColumn(tokens), PredictionColumn(pl.Series(f"{self.name}_p", values[:, 1:].max(1)))]

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        return pl.Series(labels).gather(actual)

    def loss_definition(self) -> Hashable:
        return super().loss_definition(), frozenset(self.task.target.labels)

    def baseline_caption(self, values: Array) -> str:
        return "The loss is in nats for each token. The baseline knows only how often each token occurs."

    def details(self, batch: Predictions) -> dict[str, Array]:
        position = np.arange(len(batch.owners)) - np.searchsorted(batch.owners, batch.owners)
        return {"position": position.astype(np.int32), "surprise": measure_surprise(batch).astype(np.float32)}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        position = result.detail("position")
        losses = np.bincount(position, result.detail("surprise")) / np.bincount(position)
        seen = np.arange(1, len(losses) + 1)
        yield Chart(
            "Loss by context",
            "If it still falls at the right, a longer context would help.",
            Axis.over("tokens seen", seen, whole=True),
            Axis.over("loss", losses),
            [Trace("line", seen, losses)],
        )
