import math

import numpy as np

from layers.graph import Node
from layers.kinds.arrangement.spec import Concat, Flatten, MemberConcat, Reshape, Slice
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native
from layers.shapes import fixed


@native(Flatten, Reshape)
def reshape(recorder: Recorder[Flatten | Reshape], x: Slot) -> Slot:
    return x.reshape(recorder.rows, *fixed(recorder.node.shape))


def _declines_tiles(node: Node) -> str | None:
    return "joins only along an axis" if getattr(node.layer, "origins", None) else None


@native(Concat, MemberConcat, declines=_declines_tiles)
def concat(recorder: Recorder[Concat], *inputs: Slot) -> Slot:
    """Record a concatenation. Each input is viewed as a matrix, and copied into its own columns of the output."""
    layer, shape, (y, dy) = recorder.layer, fixed(recorder.node.shape), recorder.output()
    rows = recorder.rows * math.prod(shape[: layer.joined_axis(shape)]) * getattr(layer, "members", 1)
    start = 0
    for x in (each.reshape(rows, -1) for each in inputs):
        own = np.s_[:, start : start + x.value.shape[1]]
        recorder.forward(np.copyto, y.reshape(rows, -1)[own], x.value)
        if x.gradient is not None:
            recorder.backward(np.copyto, x.gradient, dy.reshape(rows, -1)[own])
        start += x.value.shape[1]
    return Slot(y, dy)


@native(Slice)
def copy_part(recorder: Recorder[Slice], x: Slot) -> Slot:
    spans = zip(recorder.layer.origin, fixed(recorder.node.shape), strict=True)
    region = (slice(None), *(slice(start, start + size) for start, size in spans))
    y, dy = recorder.output()
    recorder.forward(np.copyto, y, x.value[region])
    if x.gradient is not None:
        recorder.backward(x.gradient.fill, 0)
        recorder.backward(np.copyto, x.gradient[region], dy)
    return Slot(y, dy)
