import numpy as np

from layers.graph import Node
from layers.kinds.arithmetic.spec import Add
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


def _declines_stretching(node: Node) -> str | None:
    return "adds only inputs of one shape" if len(set(node.input_shapes)) > 1 else None


@native(Add, declines=_declines_stretching)
def add(recorder: Recorder[Add], *inputs: Slot) -> Slot:
    (y, dy), total = recorder.output(), inputs[0].value
    for x in inputs[1:]:
        recorder.forward(np.add, total, x.value, y)
        total = y
    for x in inputs:
        if x.gradient is not None:
            recorder.backward(np.copyto, x.gradient, dy)
    return Slot(y, dy)
