"""The options of losses on classes and labels."""

from typing import Annotated

from pydantic import PlainSerializer, PositiveFloat, ValidatorFunctionWrapHandler, WrapValidator

from layers.options import AlsoWritten, Name, Rate
from layers.tasks.loss import LossExtension


def _parse_weights(value: object, parse_mapping: ValidatorFunctionWrapHandler) -> object:
    if value != "balanced" and not isinstance(value, dict):
        raise ValueError("write `balanced`, or a mapping from labels to weights")
    return value if value == "balanced" else parse_mapping(value)


ClassWeights = Annotated[
    dict[Name, PositiveFloat],
    WrapValidator(_parse_weights),
    PlainSerializer(lambda weights: weights),
    AlsoWritten(lambda _: {"const": "balanced"}),
]


class ClassLossOptions(LossExtension):
    class_weights: ClassWeights | None = None
    """The weight of each class in the loss: `{LABEL: weight}`, or `balanced` for the inverse of its frequency."""
    label_smoothing: Rate = 0.0
    """The share of the target that is spread evenly over all classes."""
