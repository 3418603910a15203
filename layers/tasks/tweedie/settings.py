"""The options of the Tweedie loss."""

from typing import Annotated

from pydantic import Field

from layers.tasks.loss import LossExtension


class TweedieOptions(LossExtension):
    power: Annotated[float, Field(ge=1, le=1.99)] = 1.5
    """The loss `tweedie` takes a target's variance to grow as its mean to this power. 1 is Poisson's loss, for counts.
    """
