"""A layer of your own: a declaration, and a kernel for each engine. `run.yaml` names this file."""

import torch
from torch import Tensor

from layers import Layer, Param, Shape
from layers.export.builder import Array, OnnxBuilder
from layers.runtime.engines import Call, engine
from layers.shapes import feature_count


class Swish(Layer, kind="swish"):
    """`y = x * sigmoid(slope * x)`, with a learnt slope for each feature."""

    start: float = 1.0
    """The slopes before training."""

    def output_shape(self, x: Shape) -> Shape:
        feature_count(x)  # refuses an image, with a message that `stackfit check` shows
        return x

    def params(self, x: Shape) -> dict[str, Param]:
        return {"slope": Param((feature_count(x),), init=self.start)}

    def to_onnx(self, graph: OnnxBuilder, x: str, slope: Array) -> str:
        """Optional: only `stackfit export` needs it."""
        return graph.node("Mul", x, graph.node("Sigmoid", graph.node("Mul", slope, x)))


@engine(Swish, "torch")
def swish_torch(call: Call[Swish], x: Tensor, slope: Tensor) -> Tensor:
    return x * torch.sigmoid(slope * x)


@engine(Swish, "reference")
def swish_reference(call: Call[Swish], x: Tensor, slope: Tensor) -> Tensor:
    """Optional. It runs in float64, and `stackfit verify` holds the other kernels to it."""
    return x * (1 + (slope * x / 2).tanh()) / 2
