from layers.base import Layer, Param
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, channel_count


class Standardize(Layer, kind="standardize"):
    """Standardise each feature or channel by its training mean and standard deviation: `y = (x - mean) * inv_std`.

    A missing value (NaN) stays out of the statistics and gives 0, which stands for the mean. A feature that
    is constant in training gets `inv_std = 0`, so it contributes nothing later.
    """

    keeps_features = True
    examples = [({}, (4,)), ({}, (3, 2, 2)), ({}, (None, 3))]

    def output_shape(self, x: Shape) -> Shape:
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        shape = (channel_count(x),)
        return {"mean": Param(shape, 0.0, "precomputed"), "inv_std": Param(shape, 1.0, "precomputed")}

    def for_members(self, count: int) -> Layer:
        return self

    def to_onnx(self, graph: OnnxBuilder, x: str, mean: Array, inv_std: Array) -> str:
        if len(graph.shape) > 2:
            mean, inv_std = (each.reshape(-1, *[1] * (len(graph.shape) - 1)) for each in (mean, inv_std))
        y = graph.node("Mul", graph.node("Sub", x, mean), inv_std)
        return graph.node("Where", graph.node("IsNaN", y), 0.0, y)
