import numpy as np

from layers.kinds.numeric.spec import Periodic, PiecewiseLinear
from layers.native.compiler import ONE, ZERO, Array, clamp, f32, kernel, sin_cos
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


@native(PiecewiseLinear, has_backward=False)
def piecewise_linear(recorder: Recorder[PiecewiseLinear], x: Slot, start: Slot, slope: Slot) -> Slot:
    y, columns = recorder.output()[0], len(start.value)
    recorder.forward(
        fill_bins, x.value.reshape(-1, columns), start.value, slope.value, y.reshape(-1, *start.value.shape)
    )
    return Slot(y)


@kernel
def fill_bins(x: Array, start: Array, slope: Array, y: Array) -> None:
    rows, columns, bins = y.shape
    for i in range(rows):
        for j in range(columns):
            value = x[i, j]
            for k in range(bins):
                y[i, j, k] = clamp((value - start[j, k]) * slope[j, k], ZERO, ONE)


@native(Periodic)
def periodic(recorder: Recorder[Periodic], x: Slot, frequency: Slot) -> Slot:
    (columns, count), (y, dy) = frequency.value.shape, recorder.output()
    x, waves = x.reshape(-1, columns), Slot(y, dy).reshape(-1, columns, 2, count)
    recorder.forward(fill_waves, x.value, frequency.value, waves.value)
    gradients = x.gradient_or_scratch(), frequency.gradient_or_scratch()
    recorder.backward(waves_backward, x.value, frequency.value, waves.value, waves.gradient, *gradients)
    return Slot(y, dy)


@kernel
def fill_waves(x: Array, frequency: Array, y: Array) -> None:
    """Write `sin(2 pi f x)` and `cos(2 pi f x)` to `y`, for each value of `x` and each frequency `f` of its column.

    One loop covers a whole row, since a loop over one column's frequencies is too short to vectorise.
    """
    rows, columns, _, count = y.shape
    turns = np.empty(columns * count, f32)
    sines, cosines = np.empty_like(turns), np.empty_like(turns)
    for i in range(rows):
        for j in range(columns):
            for k in range(count):
                turns[j * count + k] = x[i, j] * frequency[j, k]
        for at in range(len(turns)):
            sines[at], cosines[at] = sin_cos(turns[at])
        for j in range(columns):
            for k in range(count):
                y[i, j, 0, k], y[i, j, 1, k] = sines[j * count + k], cosines[j * count + k]


@kernel
def waves_backward(x: Array, frequency: Array, y: Array, dy: Array, dx: Array, dfrequency: Array) -> None:
    rows, columns, _, count = y.shape
    dfrequency[:] = 0
    for i in range(rows):
        for j in range(columns):
            total = ZERO
            for k in range(count):
                dturns = f32(2 * np.pi) * (dy[i, j, 0, k] * y[i, j, 1, k] - dy[i, j, 1, k] * y[i, j, 0, k])
                dfrequency[j, k] += dturns * x[i, j]
                total += dturns * frequency[j, k]
            dx[i, j] = total
