"""A head's `threshold`: a probability, a metric to choose one for, or a goal such as a recall."""

from typing import Annotated, Any, Literal, Self, cast, get_args

from pydantic import Field, PlainSerializer, PlainValidator, PositiveFloat, model_validator

from layers.errors import InputError, listing
from layers.options import Options

ThresholdMetric = Literal["f1", "f1_macro", "balanced_accuracy", "accuracy"]
METRICS = get_args(ThresholdMetric)

WantedShare = Annotated[float, Field(gt=0, le=1)]


class Costs(Options):
    """What each kind of wrong answer costs, in any one unit."""

    false_alarm: PositiveFloat
    """The cost of giving the positive class to a sample of another class."""
    miss: PositiveFloat
    """The cost of not giving the positive class to a sample that has it."""


class ThresholdGoal(Options):
    """What a threshold must achieve for the positive class. Give one of the options."""

    recall: WantedShare | None = None
    """Find this share of the positive class, with as few false alarms as possible."""
    precision: WantedShare | None = None
    """Find as many as possible, while this share of the finds are right."""
    costs: Costs | None = None
    """Make the total cost of the wrong answers as low as possible."""

    @model_validator(mode="after")
    def _require_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise InputError("a threshold has one goal", fix="give `recall`, `precision` or `costs`")
        return self


def _parse_threshold(value: object) -> object:
    if isinstance(value, dict | ThresholdGoal):
        return ThresholdGoal.parse(value)
    if value in METRICS or (type(value) in (int, float) and 0 <= cast(float, value) <= 1):
        return value
    raise ValueError(
        f"give a probability from 0 to 1, one of {listing(METRICS)}, or a goal such as {{recall: 0.8}}"
    )


def _write_threshold(value: object) -> Any:
    return value.model_dump(exclude_none=True) if isinstance(value, ThresholdGoal) else value


Threshold = Annotated[
    float | str | ThresholdGoal,
    PlainValidator(
        _parse_threshold,
        json_schema_input_type=Annotated[float, Field(ge=0, le=1)] | ThresholdMetric | ThresholdGoal,
    ),
    PlainSerializer(_write_threshold),
]
