from functools import partial
from typing import Any

import torch

from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.forecast.objective import ForecastObjective
from layers.tasks.forecast.spec import Forecast, QuantileForecast
from layers.tasks.number.native import record_errors


@native_loss(Forecast, QuantileForecast)
def record(recorder: Recorder[Any], objective: ForecastObjective[Any], buffers: LossBuffers) -> None:
    first_member = torch.from_numpy(buffers.y)[:, 0]  # all have the same levels and spreads
    task, scale = objective.task, partial(objective.scale_target, first_member)
    if isinstance(task, QuantileForecast):
        record_errors(recorder, task, buffers, scale, levels=task.levels)
    else:
        record_errors(recorder, task, buffers, scale)
