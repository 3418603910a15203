"""A task with settings of its own: classes that have an order, such as grades. `run.yaml` names this file.

It adds the section `data.ordinal`, the type `ordinal`, and the loss `distance` with its option `power`.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from layers import InputError
from layers.graph import Target
from layers.options import Name, Options
from layers.tasks.classes.objective import ClassesObjective
from layers.tasks.classes.spec import Classes
from layers.tasks.loss import LossExtension
from trainer.config.data import DataConfig, DataExtension
from trainer.data.rows import Array, TrainingField
from trainer.inputs.base import InputEncoder
from trainer.scores.metrics import MeanMetric, Metric, Predictions
from trainer.tasks.classes.encoder import ClassEncoder
from trainer.tasks.classes.evaluator import ClassEvaluator


class OrdinalConfig(Options):
    order: Annotated[list[Name], Field(min_length=2)]
    """The classes, from the lowest to the highest."""


class OrdinalSettings(DataExtension):
    ordinal: OrdinalConfig | None = None
    """For targets of the type `ordinal`."""


class DistanceOptions(LossExtension):
    power: PositiveFloat = 1.0
    """The loss `distance` counts an answer that is `n` classes off as `n ** power`."""


class Ordinal(Classes, name="ordinal"):
    noun = "an ordered class"
    losses = {"distance": ("power",)}


class OrdinalObjective(ClassesObjective, of=Ordinal):
    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        """The cross-entropy, plus the expected distance from the true class."""
        steps = (torch.arange(self.task.width, device=y.device) - target[:, None]).abs()  # (entries, classes)
        costs = steps.to(y.dtype) ** DistanceOptions.of(self.task.loss).power
        return super().losses(y, target) + (y.softmax(1) * costs).sum(1)


class OrdinalEncoder(ClassEncoder, kind="ordinal"):
    own_types = {"ordinal": "category"}
    is_fallback = False

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        return field.type == "ordinal"

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        config = OrdinalSettings.of(data).ordinal
        order = config.order if config else []
        if unplaced := [label for label in super().fit(field, inputs, data).labels if label not in order]:
            problem = f"`{field.name}` has the class `{unplaced[0]}`, whose place is not known"
            raise InputError(problem, fix="list it in `data.ordinal.order`", key=("data", "ordinal", "order"))
        return cls(name=field.name, labels=order)

    def signature(self) -> Target:
        return Target("ordinal", tuple(self.labels))


class StepsOff(MeanMetric, name="steps_off", higher_is_better=False):
    """How many classes lie between the answer and the truth, on average."""

    def values(self, batch: Predictions) -> Array:
        return abs(batch.answers - batch.actual)


class OrdinalEvaluator(ClassEvaluator, of=Ordinal):
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [StepsOff(), *super().metrics(labels, samples)]
