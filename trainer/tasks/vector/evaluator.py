from collections.abc import Iterator, Sequence

import numpy as np

from layers.tasks.vector.spec import VectorRegression
from trainer.data.rows import Array
from trainer.figures.blocks import Block, TextTable
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Predictions
from trainer.tasks.number.evaluator import RegressionEvaluator
from trainer.tasks.number.report import draw_regression_blocks
from trainer.tasks.result import EvaluationResult

POSITIONS_SHOWN = 50


class VectorEvaluator(RegressionEvaluator[VectorRegression], of=VectorRegression):
    """Scores and shows a target that is several numbers for each sample."""

    @property
    def aspects(self) -> Sequence[str]:
        return [str(position + 1) for position in range(self.task.width)]

    def describe_aspect(self, aspect: int) -> str:
        return f"number {aspect + 1} of {self.name}"

    def details(self, batch: Predictions) -> dict[str, Array]:
        shown = self._positions
        return {"actual": batch.actual[:, shown], "predicted": batch.answers[:, shown]}

    @property
    def _positions(self) -> Array:
        """The evenly spaced positions of the vector that the report covers."""
        return np.linspace(0, self.task.width - 1, min(self.task.width, POSITIONS_SHOWN)).round().astype(int)

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

        actual, predicted, weights = map(result.detail, ("actual", "predicted", "entry_weights"))
        metrics = [root_mean_squared_error, mean_absolute_error, *([r2_score] if len(actual) > 1 else [])]
        figures = [
            metric(actual, predicted, sample_weight=weights, multioutput="raw_values") for metric in metrics
        ]
        rows = [
            (str(position + 1), *map(format_number, each))
            for position, *each in zip(self._positions, *figures, strict=True)
        ]
        caption = "Each number of the vector on its own, counting from 1."
        if len(rows) < self.task.width:
            caption += f" This table and the charts cover {len(rows)} of the {self.task.width:,}."
        yield TextTable("By position", caption, ("position", "rmse", "mae", "r2")[: 1 + len(metrics)], rows)
        yield from draw_regression_blocks(actual.ravel(), predicted.ravel())
