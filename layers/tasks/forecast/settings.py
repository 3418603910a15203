"""The options of losses on forecasts."""

from typing import Annotated

from pydantic import Field

from layers.tasks.loss import LossExtension


class IntervalOptions(LossExtension):
    follow: Annotated[int, Field(ge=0, le=200)] = 30
    """How many of a series' latest forecasts decide whether its next interval widens or narrows, for the loss
    `quantile`. With 0, none does.
    """
