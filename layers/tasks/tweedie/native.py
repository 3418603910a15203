from typing import Any

import numpy as np
import torch

from layers.native.compiler import Array, clamp, formula, kernel
from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.tweedie.objective import TweedieObjective
from layers.tasks.tweedie.spec import LOG_BOUND, TweedieRegression


@formula
def deviance_and_slope(log_mean: Any, wanted: Any, power: float) -> Any:
    """The Tweedie deviance of one value, and its derivative by the logarithm of the mean."""
    low, high = 1 - power, 2 - power
    rising, falling = np.exp(high * log_mean), wanted * np.exp(low * log_mean)
    if power == 1:
        half = (wanted * (np.log(wanted) - log_mean) if wanted > 0 else 0.0) - wanted + rising
    else:
        half = wanted**high / (low * high) - falling / low + rising / high
    return 2 * half, 2 * (rising - falling)


@kernel
def deviances(y: Array, dy: Array, wanted: Array, shares: Array, total: Array, power: float) -> None:
    rows, members, _ = y.shape
    for row in range(rows):
        for member in range(members):
            log_mean = clamp(np.float64(y[row, member, 0]), -LOG_BOUND, LOG_BOUND)
            loss, slope = deviance_and_slope(log_mean, wanted[row], power)
            total[0] += shares[row] * loss
            dy[row, member, 0] = shares[row] * slope if abs(log_mean) < LOG_BOUND else 0.0


@native_loss(TweedieRegression)
def record(recorder: Recorder[Any], objective: TweedieObjective, buffers: LossBuffers) -> None:
    target = torch.from_numpy(buffers.target)
    wanted = torch.zeros(len(target))
    recorder.forward(lambda: wanted.copy_(objective.standardize(target)))
    recorder.forward(deviances, *buffers._replace(target=wanted.numpy()), objective.task.power)
