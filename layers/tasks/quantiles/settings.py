"""The options of the quantile loss."""

from itertools import pairwise
from typing import Annotated

from pydantic import Field, field_validator

from layers.options import DEFINES_PROBLEM, OneOrMore
from layers.tasks.loss import LossExtension

MAX_LEVELS = 99


class QuantileOptions(LossExtension):
    levels: Annotated[OneOrMore[Annotated[float, Field(gt=0, lt=1)]], DEFINES_PROBLEM] = Field(
        default=[0.1, 0.5, 0.9], min_length=1, max_length=MAX_LEVELS
    )
    """The levels of the quantiles that the loss `quantile` learns. The median is always added."""

    @field_validator("levels")
    @classmethod
    def _require_rising(cls, levels: list[float]) -> list[float]:
        if any(later - earlier < 1e-6 for earlier, later in pairwise(levels)):
            raise ValueError("list each level once, from low to high")
        return levels
