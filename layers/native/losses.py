"""How a task offers its loss to native programs, and the kernel that the losses on numbers share."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from layers.native.compiler import Array
from layers.native.recorder import Recorder
from layers.tasks.base import TASKS, Task


class LossBuffers(NamedTuple):
    y: Array
    dy: Array
    """Both `(rows, members, width)`."""
    target: Array
    shares: Array
    """The factor on each row's loss."""
    total: Array
    """One float64, to which the loss is added."""


RecordLoss = Callable[[Recorder[Any], Any, LossBuffers], None]
"""Takes the task's `Objective` second. It records one forward pass, which also fills `dy`."""
R = TypeVar("R", bound=RecordLoss)

_losses: dict[type[Task], RecordLoss] = {}


def native_loss(*tasks: type[Task]) -> Callable[[R], R]:
    def register(record: R) -> R:
        _losses.update(dict.fromkeys(tasks, record))
        return record

    return register


def loss_recorder(task: Task) -> RecordLoss | None:
    """A subclass does not inherit it, since it may have another loss."""
    TASKS.import_beside(type(task), "native", if_present=True)
    return None if task.loss.own else _losses.get(type(task))
