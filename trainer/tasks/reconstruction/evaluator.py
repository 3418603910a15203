from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from layers.tasks.reconstruction.spec import Reconstruction
from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Metric, Predictions
from trainer.scores.regression import MeanAbsoluteError, RootMeanSquaredError, RSquared
from trainer.tasks.base import PredictionColumn
from trainer.tasks.evaluator_abilities import AnswersOnce
from trainer.tasks.result import EvaluationResult

BINS = 40


class ReconstructionEvaluator(AnswersOnce[Reconstruction], of=Reconstruction):
    """Scores and shows an autoencoder. Every error is in standard deviations of the input."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [RootMeanSquaredError(), MeanAbsoluteError(), RSquared(one_mean=True)]

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        return [batch.split_into_numbers()]

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        assert actual is not None
        return [PredictionColumn(pl.Series(f"{self.name}_error", _compute_squared_errors(values, actual)))]

    def measure(self, values: Array, actual: Array | None) -> Array:
        assert actual is not None
        return _compute_squared_errors(values, actual)[:, None]

    def describe_aspect(self, aspect: int) -> str:
        return f"{self.name}_error"

    def errors(self, batch: Predictions) -> Array:
        return _compute_squared_errors(batch.values, batch.actual)

    def comparison_texts(self, batch: Predictions, entry: int, labels: Sequence[str]) -> dict[str, str]:
        return {"error": format_number(self.errors(batch)[entry])}

    def baseline_text(self, values: Array) -> str:
        return "the training mean"

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        errors = result.detail("errors")
        counts, edges = np.histogram(np.log10(errors.clip(min=1e-8)), BINS)
        half, most = map(format_number, np.quantile(errors, [0.5, 0.99]))
        yield Chart(
            "Reconstruction errors",
            f"Half the samples are below {half}, and 99 in 100 below {most}. One far above that is unusual.",
            Axis.of_powers("mean squared error", [np.floor(edges[0]), np.ceil(edges[-1])]),
            Axis.over("count", counts, 0, whole=True),
            [Trace("columns", (edges[:-1] + edges[1:]) / 2, counts)],
        )


def _compute_squared_errors(values: Array, actual: Array) -> Array:
    """Give each sample's mean squared error, over those of its values that are not missing."""
    errors: Array = np.nansum((values - actual) ** 2, 1) / (~np.isnan(actual)).sum(1).clip(min=1)
    return errors
