from typing import Any

import numpy as np

from layers.native.compiler import ONE, ZERO, Array, exp, f32, kernel
from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.classes.objective import ClassesObjective
from layers.tasks.classes.spec import Classes


@native_loss(Classes)
def record(recorder: Recorder[Any], objective: ClassesObjective, buffers: LossBuffers) -> None:
    given = objective.class_weights
    weights = np.ones(objective.task.width, f32) if given is None else given.float().numpy()
    if objective.task.decision.is_balanced:
        shifts, shifted = objective.task.compute_logit_shifts(objective.statistics), np.empty_like(buffers.y)
        recorder.forward(shift_logits, buffers.y, np.array(shifts, f32), shifted)
        buffers = buffers._replace(y=shifted)
    recorder.forward(cross_entropy, *buffers, weights, f32(objective.task.options.label_smoothing))


@kernel
def shift_logits(y: Array, shifts: Array, shifted: Array) -> None:
    rows, members, classes = y.shape
    for row in range(rows):
        for member in range(members):
            for j in range(classes):
                shifted[row, member, j] = y[row, member, j] + shifts[j]


@kernel
def cross_entropy(
    y: Array, dy: Array, target: Array, shares: Array, total: Array, weights: Array, smoothing: Any
) -> None:
    """Add the loss `-sum(q * log(softmax(y)))` to `total`, and write its gradient to `dy`.

    `q` is the smoothed target times each class's weight.
    """
    rows, members, classes = y.shape
    even = smoothing / f32(classes)
    even_mass = even * weights.sum()
    for row in range(rows):
        label, share = target[row], shares[row]
        own = (ONE - smoothing) * weights[label]
        for member in range(members):
            top, norm, even_sum = y[row, member, 0], ZERO, ZERO
            for j in range(classes):
                top = max(top, y[row, member, j])
            for j in range(classes):
                dy[row, member, j] = exp(y[row, member, j] - top)
                norm += dy[row, member, j]
                even_sum += even * weights[j] * y[row, member, j]
            total[0] += share * (
                (own + even_mass) * (top + np.log(norm)) - own * y[row, member, label] - even_sum
            )
            for j in range(classes):
                dy[row, member, j] = share * (
                    (own + even_mass) * dy[row, member, j] / norm - even * weights[j]
                )
            dy[row, member, label] -= share * own
