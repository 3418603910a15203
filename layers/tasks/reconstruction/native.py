from typing import Any

from layers.native.losses import LossBuffers, native_loss
from layers.native.recorder import Recorder
from layers.tasks.number.native import record_errors
from layers.tasks.reconstruction.objective import ReconstructionObjective
from layers.tasks.reconstruction.spec import Reconstruction


@native_loss(Reconstruction)
def record(recorder: Recorder[Any], objective: ReconstructionObjective, buffers: LossBuffers) -> None:
    record_errors(recorder, objective.task, buffers, objective.standardize, skips_gaps=True)
