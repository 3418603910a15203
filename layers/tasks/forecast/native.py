from functools import partial
from typing import Any

import torch

from layers.native.losses import LossBuffers, native_loss, record_errors
from layers.native.recorder import Recorder
from layers.tasks.forecast.objective import ForecastObjective
from layers.tasks.forecast.spec import Forecast, QuantileForecast


@native_loss(Forecast, QuantileForecast)
def record(recorder: Recorder[Any], objective: ForecastObjective[Any], buffers: LossBuffers) -> None:
    first_member = torch.from_numpy(buffers.y)[:, 0]  # all have the same levels and spreads
    record_errors(recorder, objective.task, buffers, partial(objective.scaled_target, first_member))
