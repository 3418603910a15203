import numpy as np

from layers.native.compiler import ZERO, Array, f32, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native
from layers.tasks.forecast.effects.spec import CentredOnHistory, PickedFeatures


@native(PickedFeatures, has_backward=False)
def pick(recorder: Recorder[PickedFeatures], x: Slot) -> Slot:
    y = recorder.output()[0]
    recorder.forward(pick_features, x.value, np.array(recorder.layer.features), y)
    return Slot(y)


@native(CentredOnHistory)
def centre(recorder: Recorder[CentredOnHistory], x: Slot, history: Slot) -> Slot:
    y, dy = recorder.output()
    recorder.forward(centre_forward, x.value, history.value, y)
    if x.gradient is not None:
        recorder.backward(centre_backward, dy, history.value, x.gradient)
    return Slot(y, dy)


@kernel
def pick_features(x: Array, features: Array, y: Array) -> None:
    for row in range(len(x)):
        for step in range(x.shape[1]):
            for place in range(len(features)):
                y[row, step, place] = x[row, step, features[place]]


@kernel
def centre_forward(x: Array, history: Array, y: Array) -> None:
    rows, steps, features = x.shape
    before = history.shape[1]
    for row in range(rows):
        is_filled = ~np.isnan(history[row, :, 0])
        count = f32(max(is_filled.sum(), 1))
        for feature in range(features):
            total = ZERO
            for step in range(before):
                total += x[row, step, feature] if is_filled[step] else ZERO
            for step in range(steps):
                is_kept = step >= before or is_filled[step]
                y[row, step, feature] = x[row, step, feature] - total / count if is_kept else ZERO


@kernel
def centre_backward(dy: Array, history: Array, dx: Array) -> None:
    rows, steps, features = dy.shape
    before = history.shape[1]
    for row in range(rows):
        is_filled = ~np.isnan(history[row, :, 0])
        count = f32(max(is_filled.sum(), 1))
        for feature in range(features):
            total = ZERO
            for step in range(steps):
                dx[row, step, feature] = dy[row, step, feature] if step >= before or is_filled[step] else ZERO
                total += dx[row, step, feature]
            for step in range(before):
                dx[row, step, feature] -= total / count if is_filled[step] else ZERO
