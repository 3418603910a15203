"""The options of losses on numbers."""

from pydantic import PositiveFloat

from layers.tasks.loss import LossExtension


class HuberOptions(LossExtension):
    delta: PositiveFloat = 1.0
    """The error at which the loss `huber` turns from squared to absolute."""
