from layers.base import Layer, Param
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, feature_count


class Gain(Layer, kind="gain"):
    """Multiply each feature by a learnt factor, which starts at 1: `y = weight * x`.

    Before the first dense layer and with a high `lr_scale`, it lets a network turn useless columns down quickly.
    After Holzmüller, Grinsztajn and Steinwart, "Better by Default" (2024).
    """

    keeps_features = True
    examples = [({}, (4,)), ({}, (2, 3)), ({}, (None, 3))]

    def output_shape(self, x: Shape) -> Shape:
        feature_count(x)
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        return {"weight": Param((feature_count(x),), 1.0)}

    def for_members(self, count: int) -> Layer:
        return self

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array) -> str:
        return graph.node("Mul", x, weight)
