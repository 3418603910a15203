from pydantic import PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.shapes import Shape, feature_count


class Dense(Layer, kind="dense"):
    """A fully connected layer, applied to a vector or to each step of a sequence: `y = x @ weight.T + bias`."""

    overwritable = True
    examples = [
        ({"units": 3}, (5,)),
        ({"units": 1, "bias": False}, (1,)),
        ({"units": 6, "groups": 2}, (4,)),
        ({"units": 2}, (3, 4)),
        ({"units": 4, "groups": 2, "bias": False}, (None, 6)),
    ]

    units: PositiveInt
    """The number of output features, over all groups."""
    bias: bool = True
    """Add a learnt offset. It has no use right before `batch_norm`."""
    groups: PositiveInt = 1
    """Split the inputs and the outputs into this many groups. Each output group reads only its own input group."""

    def output_shape(self, x: Shape) -> Shape:
        if feature_count(x) % self.groups or self.units % self.groups:
            fix = "choose `groups` that divides both"
            raise InputError(
                f"cannot share its input and {self.units} units equally", fix=fix, key=("groups",)
            )
        return (*x[:-1], self.units)

    def params(self, x: Shape) -> dict[str, Param]:
        fan_in = feature_count(x) // self.groups
        init = Uniform.for_fan_in(fan_in)
        bias = {"bias": Param((self.units,), init)} if self.bias else {}
        return {"weight": Param((self.units, fan_in), init)} | bias

    def for_members(self, count: int) -> Layer:
        return self.clone(units=self.units * count, groups=self.groups * count)

    def to_onnx(self, graph: OnnxBuilder, x: str, weight: Array, bias: "Array | None" = None) -> str:
        if self.groups == 1:
            is_vector = len(graph.shape) == 1
            return (
                graph.node("Gemm", x, weight, bias, transB=1) if is_vector else graph.linear(x, weight, bias)
            )
        fan_in = weight.shape[1]
        rows = graph.node("Transpose", graph.reshape(x, 0, -1, self.groups, fan_in), perm=[1, 0, 2])
        y = graph.node("MatMul", rows, weight.reshape(self.groups, -1, fan_in).swapaxes(1, 2))
        shape = graph.node("Concat", graph.node("Shape", x, end=-1), [self.units], axis=0)
        y = graph.node("Reshape", graph.node("Transpose", y, perm=[1, 0, 2]), shape)
        return y if bias is None else graph.node("Add", y, bias)
