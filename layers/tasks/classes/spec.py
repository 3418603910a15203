from collections.abc import Mapping, Sequence
from typing import ClassVar

from layers.base import Param
from layers.errors import InputError, suggestion
from layers.export.builder import STRING, Array, OnnxBuilder
from layers.tasks.base import OnnxOutput, Task


class Classes(Task, name="classes"):
    """One class out of several. The network gives a logit for each."""

    noun = "a category"
    losses: ClassVar[Mapping[str, Sequence[str]]] = {"cross_entropy": ("class_weights", "label_smoothing")}
    other_type: ClassVar[str | None] = "number"
    takes_softmax = True
    onnx_outputs = ("probabilities", "label")

    @property
    def width(self) -> int:
        return len(self.target.labels)

    def check(self, name: str) -> None:
        weights = self.loss.class_weights
        for label in weights if isinstance(weights, dict) else ():
            if label not in self.target.labels:
                fix, key = suggestion(label, self.target.labels), ("loss", "class_weights", label)
                raise InputError(f"`{name}` has no label `{label}`", fix=fix, key=key)

    def statistics(self) -> dict[str, Param]:
        return {"prior": Param((self.width,), 1 / self.width, "precomputed")}

    def to_onnx(self, graph: OnnxBuilder, y: str, **_: Array) -> Sequence[OnnxOutput]:
        labels = graph.constant(self.target.labels, STRING)
        likeliest = graph.node("Gather", labels, graph.node("ArgMax", y, axis=-1, keepdims=0))
        meaning = "one for each class, in the order of the metadata's `labels`"
        return [
            OnnxOutput(graph.node("Softmax", y), "float32", [self.width], meaning),
            OnnxOutput(likeliest, STRING, [], "the likeliest class"),
        ]

    def average_to_onnx(self, graph: OnnxBuilder, members: str) -> str:
        return graph.node("Log", super().average_to_onnx(graph, graph.node("Softmax", members)))
