"""The torch side of a task: its statistics, its loss, and its predictions in the user's terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from layers.tasks.base import TASKS, Task

T_co = TypeVar("T_co", bound=Task, covariant=True)

_objectives: dict[type[Task], type["Objective[Any]"]] = {}


class Objective(ABC, Generic[T_co]):
    """Passing `of=` to a subclass registers it for that task.

    An entry is a sample, or one step of a sample if the target has a value for each. The network's values `y`
    are always `(entries, task.width)`.
    """

    def __init_subclass__(cls, of: type[Task] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if of is not None:
            _objectives[of] = cls

    def __init__(self, task: T_co, statistics: Mapping[str, Tensor]) -> None:
        self.task = task
        self.statistics = statistics

    @abstractmethod
    def observe(self, target: Tensor, weights: Tensor) -> None:
        """Take in one batch of the training targets, while precomputing."""

    @abstractmethod
    def estimate(self) -> dict[str, Tensor]:
        """The statistics of all that was observed."""

    def constant_output(self) -> Tensor:
        """`(width,)`: the best answer that ignores the inputs. Heads start from it, and it is the baseline."""
        return torch.zeros(self.task.width)

    def starting_bias(self) -> Tensor:
        """The bias with which a head gives `constant_output`."""
        return self.constant_output()

    @abstractmethod
    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        """`(entries,)`."""

    def loss_input(self, y: Tensor) -> Tensor:
        """The network's values as torch's own losses take them."""
        return y

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        """The target as torch's own losses take it beside `y`."""
        return target

    def unscaled_pair(self, y: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """`loss_input` and `loss_target` in the target's own units, for a user's loss with `raw_target`."""
        return self.loss_input(y), self.loss_target(y, target)

    def loss_weights(self, target: Tensor) -> Tensor | None:
        """`(entries,)`: what each entry counts for in the mean loss, if `losses` is weighted already."""
        return None

    def can_learn(self, target: Tensor) -> Tensor:
        """`(entries,)`: false where held-out rows have a value that the network could never give."""
        return torch.ones(len(target), dtype=torch.bool, device=target.device)

    @abstractmethod
    def predict(self, y: Tensor) -> Tensor:
        """The predictions, in float64."""

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        """Each of the task's `onnx_outputs` for a .pt2 program. If the target has a `source`, that comes too."""
        return [predicted]

    def comparable(self, target: Tensor) -> Tensor:
        """The target as metrics compare it with the predictions."""
        return target

    def average(self, members: Tensor) -> Tensor:
        """From `(..., members, width)` to the values of the whole ensemble."""
        return members.mean(-2)


def objective_for(task: Task, statistics: Mapping[str, Tensor]) -> Objective[Task]:
    TASKS.import_beside(type(task), "objective")
    return _objectives[type(task)](task, statistics)
