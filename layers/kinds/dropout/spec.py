from layers.base import Layer
from layers.export.builder import OnnxBuilder
from layers.options import Rate
from layers.shapes import Shape


class Dropout(Layer, kind="dropout"):
    """While training, zero each value with probability `rate` and divide the others by `1 - rate`."""

    keeps_features = True
    examples = [({"rate": 0.3}, (8,)), ({}, (2, 3, 3)), ({"rate": 0}, (None, 3))]

    rate: Rate = 0.5
    """The probability of dropping a value."""

    def output_shape(self, x: Shape) -> Shape:
        return x

    def for_members(self, count: int) -> Layer:
        return self

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return x
