"""The registry of the tasks' loss kernels for the native engine."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from layers.native.compiler import Array
from layers.native.recorder import Recorder
from layers.tasks.base import TASKS, Task


class LossBuffers(NamedTuple):
    """The arrays on which a task's native loss works."""

    y: Array
    """The network's values, as `(rows, members, width)`."""
    dy: Array
    """The gradient of the loss for `y`, which the kernel fills."""
    target: Array
    shares: Array
    """The factor on each row's loss."""
    total: Array
    """An array of one float64, to which the kernel adds the loss."""


RecordLoss = Callable[[Recorder[Any], Any, LossBuffers], None]
"""Takes a `Recorder`, the task's `Objective` and the buffers. It records one forward pass, which also fills `dy`."""
R = TypeVar("R", bound=RecordLoss)

_losses: dict[type[Task], RecordLoss] = {}


def native_loss(*tasks: type[Task]) -> Callable[[R], R]:
    """Register a function that records the loss of these tasks in a native program."""

    def register(record: R) -> R:
        _losses.update(dict.fromkeys(tasks, record))
        return record

    return register


def find_loss_recorder(task: Task) -> RecordLoss | None:
    """The function that records a task's native loss, if it has one. A subclass does not inherit it, since its loss
    may differ.
    """
    TASKS.import_beside(type(task), "native", if_present=True)
    return None if task.loss.own else _losses.get(type(task))
