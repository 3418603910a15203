from collections.abc import Mapping, Sequence
from typing import ClassVar

from layers.base import Param
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import OnnxOutput, Task


class Regression(Task, name="number"):
    """The task of predicting one number. The network gives the number in standard deviations from the training
    mean.

    With `transform: log`, the mean and the deviation are those of `log(1 + y)`.
    """

    noun = "a number"
    losses: ClassVar[Mapping[str, Sequence[str]]] = {"mse": (), "mae": (), "huber": ("delta",)}
    other_type: ClassVar[str | None] = "category"
    takes_transform = True
    onnx_outputs: ClassVar[Sequence[str]] = ("value",)

    @property
    def width(self) -> int:
        return 1

    def statistics(self) -> dict[str, Param]:
        return {
            "mean": Param(self.target.shape, 0.0, "precomputed", double=True),
            "deviation": Param(self.target.shape, 1.0, "precomputed", double=True),
        }

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        y = y if self.target.shape else graph.node("Squeeze", y, [-1])
        meaning = "the prediction, in the target's own units"
        return [OnnxOutput(self.in_own_units(graph, y, **statistics), "float64", self.target.shape, meaning)]

    def in_own_units(self, graph: OnnxBuilder, y: str, mean: Array, deviation: Array, **_: Array) -> str:
        """Write the ONNX nodes that turn the network's values into float64 in the target's own units."""
        y = graph.node("Mul", graph.cast(y, "float64"), graph.constant(deviation, "float64"))
        y = graph.node("Add", y, graph.constant(mean, "float64"))
        if self.transform != "log":
            return y
        y = graph.node("Sub", graph.node("Exp", y), graph.constant(1, "float64"))
        return graph.node("Max", y, graph.constant(0, "float64"))
