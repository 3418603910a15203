"""How a regression does: predicted against actual, and the residuals."""

from collections.abc import Iterator

import numpy as np

from trainer.display.summary import number
from trainer.report.blocks import Block
from trainer.report.charts import Axis, Chart, Series
from trainer.scores.outcome import Outcome

POINTS = 1500
BINS = 41


def quantity_blocks(outcome: Outcome) -> Iterator[Block]:
    shown = np.random.default_rng(0).permutation(len(outcome.actual))[:POINTS]
    actual, predicted = outcome.actual[shown], outcome.predicted[shown]
    sampled = f" {POINTS:,} of the {len(outcome.actual):,} points are drawn." * (len(outcome.actual) > POINTS)

    x, y = (Axis.over(title, actual, predicted) for title in ("actual", "predicted"))
    series = [Series("cloud", actual, predicted), Series("guide", [x.low, x.high], [x.low, x.high])]
    yield Chart("Predicted against actual", f"Exact answers lie on the diagonal.{sampled}", x, y, series)

    x, y = Axis.over("predicted", predicted), Axis.over("actual minus predicted", actual - predicted, 0)
    series = [Series("cloud", predicted, actual - predicted), Series("guide", [x.low, x.high], [0, 0])]
    yield Chart("Residuals", f"A shape here is something that the model has missed.{sampled}", x, y, series)

    residuals = outcome.actual - outcome.predicted
    if len(residuals := residuals[np.isfinite(residuals)]):
        reach = np.abs(residuals).max() or 1
        counts, edges = np.histogram(residuals, BINS, (-reach, reach))
        half, most = map(number, np.quantile(np.abs(residuals), [0.5, 0.9]))
        yield Chart(
            "Spread of the residuals",
            f"Half the answers are within {half} of the truth, and nine in ten within {most}.",
            Axis.over("actual minus predicted", edges),
            Axis.over("count", counts, 0, whole=True),
            [Series("columns", (edges[:-1] + edges[1:]) / 2, counts)],
        )
