"""The `optimizer` and `schedule` sections."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from layers.options import AS_DICT, AlsoWritten, Name, OneOrMore, Options, Rate, Share, chosen_by_type
from layers.user_code.spec import Code

USUALLY_UNDECAYED = ("bias", "*_norm")


def _expand_no_decay(value: object) -> object:
    return {True: list(USUALLY_UNDECAYED), False: []}[value] if isinstance(value, bool) else value


class _Grouping(Options):
    no_decay: Annotated[
        OneOrMore[Name], BeforeValidator(_expand_no_decay), AlsoWritten(lambda _: {"type": "boolean"})
    ] = []
    """Weights that get no decay, by tensor (`bias`), layer, layer type or pattern. `true` is `[bias, "*_norm"]`."""


class OwnOptimizer(_Grouping, Code):
    """An optimizer named by `_target_`. It gets the parameter groups as its first argument."""


class _Optimizer(_Grouping):
    lr: NonNegativeFloat = 0.003
    """The peak learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """The weight decay, applied to every learnt weight except those in `no_decay`."""


class _AdamLike(_Optimizer):
    betas: Annotated[list[Rate], Field(min_length=2, max_length=2)] = [0.9, 0.999]
    """Decay of the running mean, and of the running square, of the gradient."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator of the update, for numerical stability."""


class AdamW(_AdamLike):
    type: Literal["adamw"] = "adamw"
    weight_decay: NonNegativeFloat = 0.01
    """The weight decay, decoupled from the gradient. It applies to every learnt weight except those in `no_decay`."""


class Adam(_AdamLike):
    type: Literal["adam"] = "adam"


class Sgd(_Optimizer):
    type: Literal["sgd"] = "sgd"
    lr: NonNegativeFloat = 0.03
    """The peak learning rate."""
    momentum: Rate = 0.9
    """Decay of the velocity."""
    nesterov: bool = False
    """Use Nesterov momentum."""


class RmsProp(_Optimizer):
    type: Literal["rmsprop"] = "rmsprop"
    lr: NonNegativeFloat = 0.001
    """The peak learning rate."""
    alpha: Rate = 0.99
    """Decay of the running square of the gradient."""
    momentum: Rate = 0.0
    """Decay of the velocity."""
    eps: PositiveFloat = 1e-8
    """Added to the denominator of the update, for numerical stability."""


class Position(NamedTuple):
    """How far a run has come. A schedule depends on nothing else, so it needs no state of its own."""

    step: int
    """Optimizer steps taken so far."""
    steps_per_epoch: int
    total: int
    """The steps that the run is planned to take."""
    improved: Sequence[bool]
    """For each finished epoch, whether its monitored score was the best so far."""


def _ease(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * min(progress, 1))) / 2


class CosineSchedule(Options):
    """Rise linearly to the full rate, then fall to zero along half a cosine."""

    type: Literal["cosine"] = "cosine"
    warmup: Share = 0.05
    """The share of all steps spent rising."""

    def factor(self, at: Position) -> float:
        rising = math.ceil(self.warmup * at.total)
        if at.step < rising:
            return (at.step + 1) / rising
        return _ease(1, 0, (at.step - rising) / max(at.total - rising, 1))


class ConstantSchedule(Options):
    type: Literal["constant"] = "constant"

    def factor(self, at: Position) -> float:
        return 1.0


class OneCycleSchedule(Options):
    """Rise from a 25th of the rate and fall to nearly zero, both along cosines."""

    type: Literal["one_cycle"] = "one_cycle"
    warmup: Rate = 0.3
    """The share of all steps spent rising."""

    def factor(self, at: Position) -> float:
        progress = at.step / at.total
        if progress < self.warmup:
            return _ease(1 / 25, 1, progress / self.warmup)
        return _ease(1, 1 / 250_000, (progress - self.warmup) / (1 - self.warmup))


class StepSchedule(Options):
    """Cut the rate at fixed intervals."""

    type: Literal["step"] = "step"
    every: PositiveInt = 10
    """Epochs between cuts."""
    gamma: Share = 0.1
    """What each cut multiplies the rate by."""

    def factor(self, at: Position) -> float:
        return self.gamma ** (at.step // at.steps_per_epoch // self.every)


class PlateauSchedule(Options):
    """Cut the rate when `train.monitor` stops improving."""

    type: Literal["plateau"] = "plateau"
    patience: NonNegativeInt = 3
    """Epochs without improvement that pass before a cut."""
    gamma: Share = 0.5
    """What each cut multiplies the rate by."""

    def factor(self, at: Position) -> float:
        cuts = waited = 0
        for improved in at.improved:
            waited = 0 if improved else waited + 1
            if waited > self.patience:
                cuts, waited = cuts + 1, 0
        return self.gamma**cuts


class OwnSchedule(Code):
    """A torch-style scheduler named by `_target_`. It gets the optimizer as its first argument."""

    interval: Literal["epoch", "step"] | None = None
    """When the scheduler steps. By default after each epoch, unless it takes `total_steps`, which is then filled in."""


AnyOptimizer = AdamW | Adam | Sgd | RmsProp | OwnOptimizer
Formula = CosineSchedule | ConstantSchedule | OneCycleSchedule | StepSchedule | PlateauSchedule
AnySchedule = Formula | OwnSchedule
OptimizerConfig = Annotated[AnyOptimizer, chosen_by_type(AnyOptimizer, OwnOptimizer), AS_DICT]
ScheduleConfig = Annotated[AnySchedule, chosen_by_type(AnySchedule, OwnSchedule), AS_DICT]
