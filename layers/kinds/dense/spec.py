from pydantic import PositiveInt

from layers.base import Layer, Param, Uniform
from layers.errors import InputError
from layers.shapes import Shape, feature_count


class Dense(Layer, kind="dense"):
    """Mix the features of a vector, or of each step of a sequence: `y = x @ weight.T + bias`."""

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
    """Cut inputs and outputs into this many runs, each mixed on its own."""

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
