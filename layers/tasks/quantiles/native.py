from typing import Any

from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.number.native import record_errors
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.quantiles.spec import QuantileRegression


@native_loss(QuantileRegression)
def record(recorder: Recorder[Any], objective: RegressionObjective[Any], buffers: LossBuffers) -> None:
    record_errors(recorder, objective.task, buffers, objective.standardize, levels=objective.task.levels)
