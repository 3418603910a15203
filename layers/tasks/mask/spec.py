import math
from collections.abc import Sequence

from layers.base import Layer, Param
from layers.errors import InputError
from layers.export.builder import Array, OnnxBuilder
from layers.kinds.convolution.spec import Conv2d
from layers.kinds.resize.spec import Resize
from layers.shapes import Shape
from layers.tasks.base import OnnxOutput
from layers.tasks.classes.spec import Classes

IGNORED = 255
"""The code of a pixel that counts in no loss and no score. Codes are bytes, and the classes have the lower ones."""


class Mask(Classes, name="mask"):
    """The task of choosing a class for each pixel. The network gives `(classes, height, width)` of logits."""

    noun = "a mask"
    losses = {
        "cross_entropy": ("class_weights", "label_smoothing"),
        "dice": (),
        "dice_cross_entropy": ("class_weights", "label_smoothing"),
    }
    other_type = None
    takes_softmax = False
    takes_threshold = False
    can_calibrate = False

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.target.labels), *self.target.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def output_shapes(self) -> list[Shape]:
        return [self.shape]

    def check_output(self, name: str, shape: Shape) -> None:
        if shape != self.shape:
            problem = f"`{name}` needs {self.shape}: a score for each class at each pixel"
            raise InputError(problem, fix="use `head`, which sizes itself")

    def head_layers(self, name: str, x: Shape) -> list[Layer]:
        if len(x) != 3:
            fix = "read a layer that gives (channels, height, width), or use `network=unet`"
            raise InputError(f"`{name}` has a class for each pixel, so it needs a feature map", fix=fix)
        scores = Conv2d(filters=len(self.target.labels), kernel=[1, 1])
        return [scores] if x[1:] == self.target.shape else [scores, Resize(size=list(self.target.shape))]

    def statistics(self) -> dict[str, Param]:
        classes = len(self.target.labels)
        return {"prior": Param((classes,), 1 / classes, "precomputed")}

    def to_onnx(self, graph: OnnxBuilder, y: str, **_: Array) -> Sequence[OnnxOutput]:
        meaning = "of each class at each pixel, in the order of the metadata's `labels`"
        return [
            OnnxOutput(graph.node("Softmax", y, axis=1), "float32", self.shape, meaning),
            OnnxOutput(
                graph.node("ArgMax", y, axis=1, keepdims=0),
                "int64",
                self.target.shape,
                "the likeliest class at each pixel, as its place in the metadata's `labels`",
            ),
        ]
