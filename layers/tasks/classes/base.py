"""Code shared by single-label and multi-label classification."""

from functools import cached_property

from layers.tasks.base import Task
from layers.tasks.classes.settings import ClassLossOptions

SMALLEST_PRIOR = 1e-6
"""A class's share of the training rows counts as at least this, so that its logarithm is finite."""


class LogitTask(Task):
    """A task whose network gives a logit for each of the target's labels."""

    takes_threshold = True

    @cached_property
    def options(self) -> ClassLossOptions:
        """The class weights and the label smoothing of the head's loss."""
        return ClassLossOptions.of(self.loss)

    @property
    def width(self) -> int:
        return len(self.target.labels)
