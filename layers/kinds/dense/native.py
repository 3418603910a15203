import numpy as np

from layers.kinds.dense.spec import Dense
from layers.native.compiler import Array, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


@native(Dense)
def dense(recorder: Recorder[Dense], x: Slot, weight: Slot, bias: Slot | None = None) -> Slot:
    groups, (y, dy) = recorder.layer.groups, recorder.output()

    def by_group(values: Array) -> Array:
        """View `(..., groups * n)` as `(groups, rows, n)`, which BLAS can read without a copy."""
        return values.reshape(-1, groups, values.shape[-1] // groups).swapaxes(0, 1)

    w = weight.reshape(groups, -1, weight.value.shape[1])
    recorder.forward(np.matmul, by_group(x.value), w.value.mT, by_group(y))
    if bias is not None:
        recorder.forward(add_bias, y.reshape(-1, y.shape[-1]), bias.value)
    if bias is not None and bias.gradient is not None:
        recorder.backward(sum_rows, dy.reshape(-1, y.shape[-1]), bias.gradient)
    if w.gradient is not None:
        recorder.backward(np.matmul, by_group(dy).mT, by_group(x.value), w.gradient)
    if x.gradient is not None:
        recorder.backward(np.matmul, by_group(dy), w.value, by_group(x.gradient))
    return Slot(y, dy)


@kernel
def add_bias(y: Array, bias: Array) -> None:
    for row in range(len(y)):
        for unit in range(len(bias)):
            y[row, unit] += bias[unit]


@kernel
def sum_rows(dy: Array, total: Array) -> None:
    total[:] = 0
    for row in range(len(dy)):
        for unit in range(len(total)):
            total[unit] += dy[row, unit]
