from typing import Any

from layers.native.losses import LossBuffers, native_loss, record_errors
from layers.native.recorder import Recorder
from layers.tasks.number.objective import RegressionObjective
from layers.tasks.number.spec import Regression


@native_loss(Regression)
def record(recorder: Recorder[Any], objective: RegressionObjective[Any], buffers: LossBuffers) -> None:
    record_errors(recorder, objective.task, buffers, objective.standardized)
