from typing import NamedTuple

from layers.base import Layer
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape


class Placement(NamedTuple):
    """How an engine holds its tensors."""

    device: str
    precision: str
    channels_last: bool = False


class Copy(Layer, kind="copy"):
    """The same values. Copies are put in for you where neighbours differ in device, precision or layout."""

    elementwise = True
    examples = [({}, (3, 2, 2)), ({}, (None, 3))]

    def output_shape(self, x: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return x


class Transfer(Copy):
    """A copy that a plan has put in."""

    device: str
    precision: str
    layout: str
