from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import Task
from layers.tasks.number.spec import Regression
from layers.tasks.tweedie.settings import TweedieOptions

LOG_BOUND = 30.0
"""The logarithm of a mean is kept within this distance of its start, so that the deviance cannot overflow."""


class TweedieTask(Task):
    """What the tasks share that predict the mean of counts or amounts, which are never negative and often 0."""

    losses: ClassVar[Mapping[str, Sequence[str]]] = {"tweedie": ("power",)}

    @cached_property
    def power(self) -> float:
        return TweedieOptions.of(self.loss).power


class TweedieRegression(TweedieTask, Regression, name="tweedie", learns="number"):
    """The task of predicting the mean of a count or an amount. The prediction is the training mean times `exp(y)`."""

    takes_transform = False

    def in_own_units(self, graph: OnnxBuilder, y: str, mean: Array, deviation: Array, **_: Array) -> str:
        factor = graph.node("Exp", graph.cast(graph.node("Clip", y, -LOG_BOUND, LOG_BOUND), "float64"))
        return graph.node("Mul", factor, graph.constant(mean, "float64"))

    def average_to_onnx(self, graph: OnnxBuilder, members: str) -> str:
        count = graph.cast(graph.node("Shape", members, start=-2, end=-1), "float32")
        total = graph.node("ReduceLogSumExp", members, axes=[-2], keepdims=0)
        return graph.node("Sub", total, graph.node("Log", count))
