from typing import Any

import numpy as np

from layers.native.compiler import ONE, ZERO, Array, exp, f32, kernel, sigmoid
from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.labels.objective import LabelsObjective
from layers.tasks.labels.spec import Labels


@native_loss(Labels)
def record(recorder: Recorder[Any], objective: LabelsObjective, buffers: LossBuffers) -> None:
    recorder.forward(binary_cross_entropy, *buffers, f32(objective.task.options.label_smoothing))


@kernel
def binary_cross_entropy(
    y: Array, dy: Array, target: Array, shares: Array, total: Array, smoothing: Any
) -> None:
    rows, members, labels = y.shape
    for row in range(rows):
        share = shares[row] / f32(labels)
        for member in range(members):
            for j in range(labels):
                logit = y[row, member, j]
                wanted = f32(target[row, j]) * (ONE - smoothing) + smoothing / f32(2)
                total[0] += share * (max(logit, ZERO) - logit * wanted + np.log1p(exp(-abs(logit))))
                dy[row, member, j] = share * (sigmoid(logit) - wanted)
