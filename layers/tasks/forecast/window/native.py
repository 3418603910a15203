import numpy as np

from layers.native.compiler import ZERO, Array, f32, kernel
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native
from layers.tasks.forecast.window.spec import (
    BLURRED,
    ROUNDING,
    AnchoredWindow,
    WindowAnchor,
    WindowScale,
    WindowStatistics,
)


@native(WindowStatistics, has_backward=False)
def window_statistics(recorder: Recorder[WindowStatistics], x: Slot) -> Slot:
    y = recorder.output()[0]
    recorder.forward(measure, x.value, y.reshape(recorder.rows, 2, -1))
    return Slot(y)


@native(WindowScale, has_backward=False)
def window_scale(recorder: Recorder[WindowScale], x: Slot) -> Slot:
    y, statistics = recorder.output()[0], recorder.buffer(recorder.rows, 2, x.value.shape[2])
    recorder.forward(measure, x.value, statistics)
    recorder.forward(scale, x.value, statistics, y)
    return Slot(y)


@native(WindowAnchor, has_backward=False)
def window_anchor(recorder: Recorder[WindowAnchor], x: Slot) -> Slot:
    y, statistics = recorder.output()[0], recorder.buffer(recorder.rows, 2, x.value.shape[2])
    recorder.forward(measure, x.value, statistics)
    recorder.forward(choose_anchors, statistics, y)
    return Slot(y)


@native(AnchoredWindow, has_backward=False)
def anchored_window(recorder: Recorder[AnchoredWindow], x: Slot, anchors: Slot) -> Slot:
    y = recorder.output()[0]
    recorder.forward(subtract_anchors, x.value, anchors.value, y)
    return Slot(y)


@kernel
def choose_anchors(statistics: Array, y: Array) -> None:
    rows, features = y.shape
    for row in range(rows):
        for feature in range(features):
            level, spread = statistics[row, 0, 2 * feature], statistics[row, 1, 2 * feature]
            y[row, feature] = level if spread < BLURRED * abs(level) else ZERO


@kernel
def subtract_anchors(x: Array, anchors: Array, y: Array) -> None:
    rows, steps, features = y.shape
    for row in range(rows):
        for feature in range(features):
            anchor = anchors[row, feature]
            for step in range(steps):
                value, remainder = x[row, step, 2 * feature], x[row, step, 2 * feature + 1]
                y[row, step, feature] = value if anchor == 0 else (value - anchor) + remainder


@kernel
def measure(x: Array, statistics: Array) -> None:
    """Write the level and the spread of each window's features to `statistics`, `(rows, 2, features)`."""
    rows, steps, features = x.shape
    for row in range(rows):
        for feature in range(features):
            total, count, distance = 0.0, 0, ZERO
            for step in range(steps):
                value = x[row, step, feature]
                total += 0.0 if np.isnan(value) else value
                count += not np.isnan(value)
            level = f32(total / max(count, 1))
            for step in range(steps):
                value = x[row, step, feature]
                distance += ZERO if np.isnan(value) else abs(value - level)
            spread = distance / f32(max(count, 1))
            statistics[row, 0, feature] = level
            statistics[row, 1, feature] = spread if spread > ROUNDING * abs(level) else ZERO


@kernel
def scale(x: Array, statistics: Array, y: Array) -> None:
    rows, steps, features = x.shape
    for row in range(rows):
        for feature in range(features):
            level, spread = statistics[row, 0, feature], statistics[row, 1, feature]
            for step in range(steps):
                value = x[row, step, feature]
                y[row, step, feature] = ZERO if np.isnan(value) or spread == 0 else (value - level) / spread
