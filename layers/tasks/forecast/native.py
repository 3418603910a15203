from functools import partial
from typing import Any

import numpy as np
import torch

from layers.native.compiler import Array, kernel
from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.forecast.objective import ForecastObjective, TweedieForecastObjective
from layers.tasks.forecast.spec import START, Forecast, QuantileForecast, TweedieForecast
from layers.tasks.number.native import record_errors
from layers.tasks.tweedie.native import deviance_and_slope
from layers.tasks.tweedie.spec import LOG_BOUND


@native_loss(Forecast, QuantileForecast)
def record(recorder: Recorder[Any], objective: ForecastObjective[Any], buffers: LossBuffers) -> None:
    first_member = torch.from_numpy(buffers.y)[:, 0]  # all have the same levels and spreads
    task, scale = objective.task, partial(objective.scale_target, first_member)
    if isinstance(task, QuantileForecast):
        record_errors(recorder, task, buffers, scale, levels=task.levels)
    else:
        record_errors(recorder, task, buffers, scale)


@native_loss(TweedieForecast)
def record_tweedie(
    recorder: Recorder[Any], objective: TweedieForecastObjective, buffers: LossBuffers
) -> None:
    first_member, target = torch.from_numpy(buffers.y)[:, 0], torch.from_numpy(buffers.target)
    bases, wanted = torch.zeros(len(target), 1), torch.zeros(target.shape)

    def scale() -> None:
        for buffer, values in zip(
            (bases, wanted), objective.compare_in_means(first_member, target), strict=True
        ):
            buffer.copy_(values)

    recorder.forward(scale)
    recorder.forward(
        step_deviances, *buffers._replace(target=wanted.numpy()), bases.numpy(), objective.task.power
    )


@kernel
def step_deviances(
    y: Array, dy: Array, wanted: Array, shares: Array, total: Array, bases: Array, power: float
) -> None:
    rows, members, _ = y.shape
    horizon = wanted.shape[1]
    dy[:] = 0
    for row in range(rows):
        for member in range(members):
            for step in range(horizon):
                if np.isnan(wanted[row, step]):
                    continue
                value = max(y[row, member, step] + START, -LOG_BOUND)
                softplus = np.logaddexp(0.0, value)
                loss, slope = deviance_and_slope(np.log(bases[row, 0] * softplus), wanted[row, step], power)
                total[0] += shares[row] / horizon * loss
                if value > -LOG_BOUND:
                    dy[row, member, step] = shares[row] / horizon * slope / (softplus * (1 + np.exp(-value)))
