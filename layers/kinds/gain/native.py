import numpy as np

from layers.kinds.gain.spec import Gain
from layers.native.compiler import Array, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


@native(Gain)
def gain(recorder: Recorder[Gain], x: Slot, weight: Slot) -> Slot:
    (y, dy), width = recorder.output(), len(weight.value)
    recorder.forward(np.multiply, x.value, weight.value, y)
    recorder.backward(
        sum_products, dy.reshape(-1, width), x.value.reshape(-1, width), weight.gradient_or_scratch()
    )
    if x.gradient is not None:
        recorder.backward(np.multiply, dy, weight.value, x.gradient)
    return Slot(y, dy)


@kernel
def sum_products(dy: Array, x: Array, total: Array) -> None:
    total[:] = 0
    for i in range(len(x)):
        for j in range(len(total)):
            total[j] += dy[i, j] * x[i, j]
