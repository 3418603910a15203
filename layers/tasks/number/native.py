from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from layers.native.compiler import ONE, ZERO, Array, clamp, f32, kernel
from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.base import Task
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.number.settings import HuberOptions
from layers.tasks.number.spec import Regression

SQUARED, ABSOLUTE, HUBER, PINBALL = range(4)
ERRORS = {"mse": SQUARED, "mae": ABSOLUTE, "huber": HUBER, "quantile": PINBALL}


def record_errors(
    recorder: Recorder[Any],
    task: Task,
    buffers: LossBuffers,
    scale: Callable[[Tensor], Tensor],
    *,
    levels: Sequence[float] = (0.5,),
    skips_gaps: bool = False,
) -> None:
    """Record the native steps of a regression loss and its gradient.

    `scale` turns the target into the network's units, with NaN where it is missing. A row's loss is the mean over
    all its values or, with `skips_gaps`, over the values that are not missing.
    """
    target = torch.from_numpy(buffers.target)
    wanted = torch.zeros(len(target), target[0].numel())
    recorder.forward(lambda: wanted.copy_(scale(target).reshape(wanted.shape)))
    options = (
        ERRORS[str(task.loss.type)],
        f32(HuberOptions.of(task.loss).delta),
        np.array(levels, f32),
        skips_gaps,
    )
    recorder.forward(errors, *buffers._replace(target=wanted.numpy()), *options)


@kernel
def errors(
    y: Array,
    dy: Array,
    wanted: Array,
    shares: Array,
    total: Array,
    kind: int,
    delta: Any,
    levels: Array,
    skips_gaps: bool,
) -> None:
    """Add a regression loss of this `kind` to `total`, and write its gradient to `dy`.

    For each wanted value, `y` has an output for each of the `levels`.
    """
    rows, members, _ = y.shape
    dy[:] = 0
    for row in range(rows):
        count = wanted.shape[1] - (np.isnan(wanted[row]).sum() if skips_gaps else 0)
        share = shares[row] / f32(max(count, 1) * len(levels))
        for member in range(members):
            for value in range(wanted.shape[1]):
                if np.isnan(wanted[row, value]):
                    continue
                for level in range(len(levels)):
                    at = value * len(levels) + level
                    error = y[row, member, at] - wanted[row, value]
                    if kind == SQUARED:
                        loss, slope = error * error, f32(2) * error
                    elif kind == ABSOLUTE:
                        loss, slope = abs(error), np.sign(error)
                    elif kind == HUBER:
                        slope = clamp(error, -delta, delta)
                        loss = slope * (error - f32(0.5) * slope)
                    else:
                        slope = (ONE if error > 0 else ZERO) - levels[level]
                        loss = slope * error
                    total[0] += share * loss
                    dy[row, member, at] = share * slope


@native_loss(Regression)
def record(recorder: Recorder[Any], objective: RegressionObjective[Any], buffers: LossBuffers) -> None:
    record_errors(recorder, objective.task, buffers, objective.standardize)
