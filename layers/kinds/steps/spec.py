"""Position embeddings and class tokens, as transformers use them."""

from pydantic import PositiveInt

from layers.base import CarriesState, Layer, Normal, Param
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, sequence_shape

RAGGED_POSITIONS = 512
START = Normal(0.02)
"""The initialiser of the learnt vectors. It is small, so that a position unseen in training has little effect."""


class PositionEmbedding(CarriesState, kind="position"):
    """Add a learnt vector to each step of a sequence, chosen by the step's position."""

    keeps_features = True
    examples = [({}, (4, 3)), ({}, (None, 3)), ({"max_length": 3}, (None, 2)), ({"max_length": 6}, (4, 2))]

    max_length: PositiveInt | None = None
    """The number of positions with their own vector. Later steps reuse the last vector. By default the sequence's
    length, or 512 if that varies.
    """

    def output_shape(self, x: Shape) -> Shape:
        return sequence_shape(x)

    def params(self, x: Shape) -> dict[str, Param]:
        time, features = sequence_shape(x)
        return {"weight": Param((self.max_length or time or RAGGED_POSITIONS, features), START)}

    def spans_time(self, x: Shape) -> bool:
        return True

    def looks_ahead(self, x: Shape) -> bool:
        return False

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array) -> str:
        rows = graph.node("Min", graph.positions(x), len(weight) - 1)
        return graph.node("Add", x, graph.node("Gather", weight, rows))


class ClassToken(Layer, kind="class_token"):
    """Prepend a learnt vector to a sequence, as a step in which attention can gather a summary of the others.

    Read it at the end with `{type: global_pool, kind: first}`. An empty sequence stays empty.
    """

    keeps_features = True
    examples = [({}, (4, 3)), ({}, (None, 3))]

    def output_shape(self, x: Shape) -> Shape:
        time, features = sequence_shape(x)
        return None if time is None else time + 1, features

    def params(self, x: Shape) -> dict[str, Param]:
        return {"token": Param((sequence_shape(x)[1],), START)}

    def spans_time(self, x: Shape) -> bool:
        return True

    def length_rule(self) -> tuple[int, int]:
        return 0, 1

    def to_onnx(self, graph: OnnxBuilder, x: str, token: Array) -> str:
        repeats = graph.node("Concat", graph.size(x, 0), [1, 1], axis=0)
        return graph.node("Concat", graph.node("Expand", token, repeats), x, axis=1)
