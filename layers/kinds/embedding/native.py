from itertools import accumulate

import numpy as np

from layers.kinds.embedding.spec import Lookup
from layers.native.compiler import Array, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


@native(Lookup)
def lookup(recorder: Recorder[Lookup], codes: Slot, weight: Slot | None = None) -> Slot:
    layer, (y, dy) = recorder.layer, recorder.output()
    *places, width = accumulate((layer.levels[column] - 1 for column in layer.one_hot_columns), initial=0)
    recorder.forward(one_hot, codes.value, np.array(layer.one_hot_columns, int), np.array(places, int), y)
    if weight is not None:
        *starts, _ = accumulate((layer.levels[column] for column in layer.embedded_columns), initial=0)
        layout = codes.value, np.array(layer.embedded_columns), np.array(starts), width
        recorder.forward(gather, *layout, weight.value, y)
        recorder.backward(scatter, *layout, dy, weight.gradient_or_scratch())
    return Slot(y, dy)


@kernel
def one_hot(codes: Array, columns: Array, places: Array, y: Array) -> None:
    y[:] = 0
    for row in range(len(y)):
        for index in range(len(columns)):
            code = codes[row, columns[index]]
            if code:
                y[row, places[index] + code - 1] = 1


@kernel
def gather(codes: Array, columns: Array, starts: Array, first: int, weight: Array, y: Array) -> None:
    size = weight.shape[1]
    for row in range(len(y)):
        for index in range(len(columns)):
            for j in range(size):
                y[row, first + index * size + j] = weight[starts[index] + codes[row, columns[index]], j]


@kernel
def scatter(codes: Array, columns: Array, starts: Array, first: int, dy: Array, dweight: Array) -> None:
    size = dweight.shape[1]
    dweight[:] = 0
    for row in range(len(dy)):
        for index in range(len(columns)):
            for j in range(size):
                dweight[starts[index] + codes[row, columns[index]], j] += dy[row, first + index * size + j]
