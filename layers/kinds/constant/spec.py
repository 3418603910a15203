import math
from typing import Annotated, Any

from pydantic import PlainValidator

from layers.base import Layer
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape


def _shape_of(value: object) -> tuple[int, ...]:
    if isinstance(value, list) and len(inner := {_shape_of(item) for item in value}) == 1:
        return (len(value), *inner.pop())
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return ()
    raise ValueError("give a number, or nested lists of numbers whose rows are equally long")


def _rectangular(value: object) -> object:
    return value if _shape_of(value) else [value]


class Constant(Layer, kind="constant"):
    """The same fixed values for every sample."""

    arity = (0, 0)
    examples = [({"value": 2},), ({"value": [[1, 2, 3], [4, 5, 6.5]]},)]

    value: Annotated[list[Any], PlainValidator(_rectangular, json_schema_input_type=float | list[Any])]
    """A number or nested lists, without a batch axis."""

    def output_shape(self) -> Shape:
        return _shape_of(self.value)

    def to_onnx(self, graph: OnnxBuilder) -> str:
        batch = graph.size(next(iter(graph.inputs)), 0)
        repeats = graph.node("Concat", batch, [1] * len(graph.shape), axis=0)
        return graph.node("Expand", graph.constant(self.value, "float32"), repeats)
