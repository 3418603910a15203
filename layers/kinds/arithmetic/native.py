import numpy as np

from layers.graph import Node
from layers.kinds.arithmetic.spec import Add, Multiply, Subtract
from layers.native.compiler import Array
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


def _pass_gradient(recorder: Recorder[Add | Subtract], dy: Array, x: Slot) -> None:
    """Record that `x` gets the gradient `dy`, summed over the axes along which `x` was broadcast."""
    if x.gradient is None:
        return
    if axes := tuple(axis for axis, size in enumerate(x.gradient.shape) if size != dy.shape[axis]):
        recorder.backward(lambda: np.sum(dy, axes, out=x.gradient, keepdims=True))
    else:
        recorder.backward(np.copyto, x.gradient, dy)


@native(Add)
def add(recorder: Recorder[Add], *inputs: Slot) -> Slot:
    (y, dy), total = recorder.output(), inputs[0].value
    for x in inputs[1:]:
        recorder.forward(np.add, total, x.value, y)
        total = y
    for x in inputs:
        _pass_gradient(recorder, dy, x)
    return Slot(y, dy)


@native(Subtract)
def subtract(recorder: Recorder[Subtract], first: Slot, second: Slot) -> Slot:
    y, dy = recorder.output()
    recorder.forward(np.subtract, first.value, second.value, y)
    _pass_gradient(recorder, dy, first)
    recorder.backward(np.negative, dy, dy)
    _pass_gradient(recorder, dy, second)
    return Slot(y, dy)


def _declines_product(node: Node) -> str | None:
    is_pair = node.input_shapes == (node.shape, node.shape)
    return None if is_pair else "multiplies only two inputs of one shape"


@native(Multiply, declines=_declines_product)
def multiply(recorder: Recorder[Multiply], first: Slot, second: Slot) -> Slot:
    y, dy = recorder.output()
    recorder.forward(np.multiply, first.value, second.value, y)
    for x, other in ((first, second), (second, first)):
        if x.gradient is not None:
            recorder.backward(np.multiply, dy, other.value, x.gradient)
    return Slot(y, dy)
