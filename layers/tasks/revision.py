"""Tasks that revise a prediction by its precedents: earlier samples of its series, whose truth is known by now."""

from abc import abstractmethod

from layers.export.builder import Array, OnnxBuilder
from layers.tasks.base import Task


class RevisedTask(Task):
    """A task whose predictions depend on how its latest earlier ones fared. Its objective is a `RevisingObjective`."""

    @property
    @abstractmethod
    def precedents(self) -> int:
        """The most precedents by which a prediction is revised."""

    @abstractmethod
    def revise_in_onnx(
        self, graph: OnnxBuilder, values: str, earlier: str, actual: str, **statistics: Array
    ) -> str:
        """Write the ONNX nodes that do what the objective's `revise` does, for exactly `precedents` precedents."""


def count_precedents(task: Task) -> int:
    return task.precedents if isinstance(task, RevisedTask) else 0
