"""The outputs of an exported model: labels and probabilities, or values in the user's units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from layers.export.builder import OnnxBuilder
from layers.export.onnx_layers import Value
from layers.graph import Target
from layers.runtime.objective import ScoredOutput
from trainer.export.ports import STRING


@dataclass(frozen=True)
class Answer:
    """The outputs for one target."""

    target: Target
    numbers: str
    """The output that holds probabilities or values."""
    label: str | None

    @classmethod
    def claimed(cls, graph: OnnxBuilder, name: str, target: Target) -> Self:
        if target.labels is None:
            return cls(target, graph.claim(f"{name}.value"), None)
        return cls(target, graph.claim(f"{name}.probabilities"), graph.claim(f"{name}.label"))

    def write(self, graph: OnnxBuilder, output: ScoredOutput, value: Value) -> None:
        """As `ScoredOutput.prediction`."""
        graph.scope, graph.lengths, y = output.name, value.lengths, value.name
        shape = ["batch", *([f"{self.numbers}.time"] if value.lengths else [])]

        def at_real_steps(x: str, otherwise: str) -> str:
            return graph.node("Where", graph.mask(x), x, otherwise) if value.lengths else x

        if self.label is None:
            scale, mean = (
                graph.constant(float(output.statistics[key]), "float64") for key in ("deviation", "mean")
            )
            y = graph.cast(graph.node("Squeeze", y, [-1]), "float64")
            y = at_real_steps(
                graph.node("Add", graph.node("Mul", y, scale), mean), graph.constant(0, "float64")
            )
            graph.output(self.numbers, y, "float64", shape, "the prediction, in the target's own units")
            return
        if output.layer.probabilities:
            y = graph.node("Log", graph.node("Max", y, float(np.finfo(np.float32).tiny)))
        labels = graph.constant(self.target.labels, STRING)
        likeliest = graph.node("Gather", labels, graph.node("ArgMax", y, axis=-1, keepdims=0))
        graph.output(
            self.label,
            at_real_steps(likeliest, graph.constant("", STRING)),
            STRING,
            shape,
            "the likeliest class",
        )
        meaning = "one for each class, in the order of the metadata's `labels`"
        probabilities = graph.fill_gaps(graph.node("Softmax", y))
        graph.output(self.numbers, probabilities, "float32", [*shape, output.layer.classes], meaning)
