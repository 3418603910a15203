from collections.abc import Sequence

from layers.base import Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import OnnxOutput
from layers.tasks.classes.base import LogitTask


class Labels(LogitTask, name="labels"):
    """The task of choosing any number of labels. A label is chosen when its probability reaches its threshold."""

    noun = "a set of labels"
    losses = {"binary_cross_entropy": ("label_smoothing",)}
    other_type = "category"
    onnx_outputs = ("probabilities", "chosen")

    def check(self, name: str) -> None:
        if self.decision.positive is not None:
            raise InputError(
                f"each label of `{name}` is looked for", fix="remove `positive`", key=("positive",)
            )
        if not isinstance(self.decision.threshold, int | float | None) and self.decision.threshold not in (
            "f1",
            "f1_macro",
        ):
            raise InputError(
                "the thresholds of labels are chosen for F1", fix="use `f1`, or a number", key=("threshold",)
            )

    def statistics(self) -> dict[str, Param]:
        return {
            "prior": Param((self.width,), 0.5, "precomputed"),
            "threshold": Param((self.width,), self.decision.starting_threshold, "precomputed"),
        }

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        probabilities = graph.node("Sigmoid", y)
        meaning = "one for each label, in the order of the metadata's `labels`"
        return [
            OnnxOutput(probabilities, "float32", [self.width], meaning),
            *self.derive_in_onnx(graph, probabilities, **statistics),
        ]

    def derive_in_onnx(
        self, graph: OnnxBuilder, predictions: str, **statistics: Array
    ) -> Sequence[OnnxOutput]:
        chosen = graph.node("GreaterOrEqual", predictions, statistics["threshold"])
        return [OnnxOutput(chosen, "bool", [self.width], "whether each label reaches its threshold")]
