"""The report on a regression: predicted against actual, and the residuals."""

from collections.abc import Iterator

import numpy as np

from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.figures.formatting import format_number

POINTS = 1500
BINS = 41


def draw_regression_blocks(all_actual: Array, all_predicted: Array) -> Iterator[Block]:
    shown = np.random.default_rng(0).permutation(len(all_actual))[:POINTS]
    actual, predicted = all_actual[shown], all_predicted[shown]
    sampled = f" {POINTS:,} of the {len(all_actual):,} points are drawn." if len(all_actual) > POINTS else ""

    x, y = (Axis.over(title, actual, predicted) for title in ("actual", "predicted"))
    series = [Trace("cloud", actual, predicted), Trace("guide", [x.low, x.high], [x.low, x.high])]
    yield Chart("Predicted against actual", f"Exact answers lie on the diagonal.{sampled}", x, y, series)

    x, y = Axis.over("predicted", predicted), Axis.over("actual minus predicted", actual - predicted, 0)
    series = [Trace("cloud", predicted, actual - predicted), Trace("guide", [x.low, x.high], [0, 0])]
    yield Chart("Residuals", f"A shape here is something that the model has missed.{sampled}", x, y, series)

    residuals = all_actual - all_predicted
    if len(residuals := residuals[np.isfinite(residuals)]):
        reach = np.abs(residuals).max() or 1
        counts, edges = np.histogram(residuals, BINS, (-reach, reach))
        half, most = map(format_number, np.quantile(np.abs(residuals), [0.5, 0.9]))
        yield Chart(
            "Spread of the residuals",
            f"Half the answers are within {half} of the truth, and nine in ten within {most}.",
            Axis.over("actual minus predicted", edges),
            Axis.over("count", counts, 0, whole=True),
            [Trace("columns", (edges[:-1] + edges[1:]) / 2, counts)],
        )
