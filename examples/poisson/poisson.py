"""A task of your own: counts, learnt with `loss: poisson`. `run.yaml` names this file.

It builds on the regression task, so it states only what differs: the link, the loss, a metric and a chart.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor

from layers import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.number.spec import Regression
from trainer.data.rows import Split
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.metrics import MeanMetric, Metric, Predictions
from trainer.tasks.number.evaluator import RegressionEvaluator
from trainer.tasks.result import EvaluationResult

CHARTED_COUNTS = 30


class PoissonRegression(Regression, name="poisson", learns="number"):
    """The expected count is `mean * exp(y)`, so it is never negative, and `y = 0` gives the training mean."""

    losses = {"poisson": ()}
    takes_transform = False

    def in_own_units(self, graph: OnnxBuilder, y: str, mean: Array, deviation: Array, **_: Array) -> str:
        return graph.node("Mul", graph.node("Exp", graph.cast(y, "float64")), graph.constant(mean, "float64"))


class PoissonObjective(RegressionObjective[PoissonRegression], of=PoissonRegression):
    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        """Half the deviance over the training mean, so that large counts train as small ones do."""
        y, mean = y.flatten(), self.statistics["mean"]
        ratio = (target / torch.where(mean > 0, mean, 1.0)).to(y.dtype)
        return y.exp() - ratio * y + torch.xlogy(ratio, ratio) - ratio

    def in_own_units(self, y: Tensor) -> Tensor:
        return y.double().exp() * self.statistics["mean"]


class PoissonDeviance(MeanMetric, name="deviance", higher_is_better=False):
    """As scikit-learn's `mean_poisson_deviance`. Row weights and confidence intervals come with the base class."""

    def values(self, batch: Predictions) -> Array:
        return 2 * special.kl_div(batch.actual, batch.answers)


class PoissonEvaluator(RegressionEvaluator[PoissonRegression], of=PoissonRegression):
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [PoissonDeviance(), *super().metrics(labels, samples)]

    def check(self, split: Split) -> None:
        if negative := self.first_negative(split):
            problem = f"`{self.name}` is {negative.value:g}, and a count cannot be negative"
            raise InputError(problem, fix="correct it, or use another loss", place=negative.place)

    def loss_definition(self) -> Hashable:
        return self.task.name, f"{self.statistics['mean']:.3g}"

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        actual, rates, weights = map(result.detail, ("actual", "predicted", "entry_weights"))
        counts = np.unique(np.linspace(0, actual.max(), CHARTED_COUNTS).round())
        found = [np.average(actual <= count, weights=weights) for count in counts]
        expected = [np.average(stats.poisson.cdf(count, rates), weights=weights) for count in counts]
        yield Chart(
            "Distribution of the counts",
            "Where the dots leave the line, the counts vary otherwise than a Poisson model expects.",
            Axis.over(self.name, counts, whole=True),
            Axis.over("share of rows at or below", [0, 1]),
            [Trace("line", counts, expected, "expected"), Trace("dots", counts, found, "actual", 1)],
        )
        yield from super().blocks(result)
