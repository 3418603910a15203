from typing import NamedTuple

from layers.base import Layer
from layers.export.builder import OnnxBuilder
from layers.shapes import Shape


class Placement(NamedTuple):
    """The device, precision and memory layout in which an engine holds its tensors."""

    device: str
    precision: str
    channels_last: bool = False


class Copy(Layer, kind="copy"):
    """Copy the input. Copies are added for you where adjacent layers differ in device, precision or layout."""

    elementwise = True
    examples = [({}, (3, 2, 2)), ({}, (None, 3))]

    def output_shape(self, x: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return x


class Transfer(Copy):
    """An automatically inserted copy, which changes a tensor's device, precision or memory layout."""

    device: str
    precision: str
    layout: str
