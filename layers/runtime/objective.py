"""The torch side of a task: its statistics, its loss, and its predictions in the user's terms."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from layers.errors import InputError
from layers.runtime.batch import Steps
from layers.tasks.base import TASKS, Task

if TYPE_CHECKING:
    from layers.runtime.network import Network

T_co = TypeVar("T_co", bound=Task, covariant=True)

_objectives: dict[type[Task], type["Objective[Any]"]] = {}


class Objective(ABC, Generic[T_co]):
    """The loss, the statistics and the predictions of one task, in torch. Passing `of=` to a subclass registers it.

    An entry is a sample, or one step of a sample if the target has a value for each. The network's values `y` are
    always `(entries, task.width)`.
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
        """The target's statistics by name, from all the batches that `observe` has taken in."""

    def constant_output(self) -> Tensor:
        """The best `(width,)` values that ignore the inputs. A head starts from them, and they are the baseline."""
        return torch.zeros(self.task.width)

    def starting_bias(self) -> Tensor:
        """The bias with which a head gives `constant_output`."""
        return self.constant_output()

    @abstractmethod
    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        """The loss of each entry, as `(entries,)`."""

    def loss_input(self, y: Tensor) -> Tensor:
        """The network's values in the shape that torch's losses take. A loss of the user's is given these."""
        return y

    def loss_target(self, y: Tensor, target: Tensor) -> Tensor:
        """The target in the shape and scale that torch's losses take. A loss of the user's is given this."""
        return target

    def unscaled_pair(self, y: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """`loss_input` and `loss_target` in the target's own units, for a user's loss with `raw_target`."""
        return self.loss_input(y), self.loss_target(y, target)

    def loss_weights(self, target: Tensor) -> Tensor | None:
        """Each entry's share in the divisor of the mean loss, as `(entries,)`, or `None` if each counts as 1.

        Give it if `losses` applies weights of its own, such as class weights.
        """
        return None

    def can_learn(self, target: Tensor) -> Tensor:
        """An `(entries,)` mask that is false where the target is one that the network cannot give, such as an unseen
        class.
        """
        return torch.ones(len(target), dtype=torch.bool, device=target.device)

    @abstractmethod
    def predict(self, y: Tensor) -> Tensor:
        """Turn the network's values into predictions in the user's terms, such as probabilities or prices, in
        float64.
        """

    def exported(self, predicted: Tensor, *inputs: Tensor) -> list[Tensor]:
        """The outputs of an exported .pt2 program, one for each of the task's `onnx_outputs`.

        `predicted` is what `predict` gave. If the target is itself an input, `inputs` holds that input.
        """
        return [predicted]

    def comparable(self, target: Tensor) -> Tensor:
        """The target as metrics compare it with the predictions."""
        return target

    def average(self, members: Tensor) -> Tensor:
        """Combine an ensemble's `(..., members, width)` values into the `(..., width)` values of the whole."""
        return members.mean(-2)


class RevisingObjective(Objective[T_co]):
    """The objective of a `RevisedTask`."""

    @abstractmethod
    def revise(self, values: Tensor, earlier: Tensor, actual: Tensor) -> Tensor:
        """Revise what `predict` gave, by the unrevised predictions for each sample's precedents and by their truth.

        `earlier` and `actual` are `(samples, precedents, ...)`. The truth is NaN for a precedent that does not count.
        """


class ForwardPass(NamedTuple):
    """What a network computed for one batch."""

    network: "Network"
    outputs: Mapping[str, Tensor]
    timelines: Mapping[str, Steps]


class DecodingObjective(Objective[T_co]):
    """The objective of a `DecodedTask`.

    The network's values `y` are `(steps, task.width)`, and `lengths` says how many of those steps each sample has.
    `predict` gives what an export holds for each step, and `decode` what the user gets for each sample.
    """

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        raise TypeError("a decoded task's losses need the lengths; call `sequence_losses`")

    @abstractmethod
    def sequence_losses(self, y: Tensor, lengths: Tensor, target: Tensor) -> Tensor:
        """The loss of each sample, as `(samples,)`."""

    @abstractmethod
    def decode(self, y: Tensor, lengths: Tensor, forward: ForwardPass, beam: int) -> Tensor:
        """Search for each sample's answer with `beam` candidates. Give `(samples, values)`, padded with zeros."""

    @abstractmethod
    def decode_constant(self) -> Tensor:
        """The `(values,)` of the baseline's answer, which ignores the inputs."""

    @abstractmethod
    def constant_losses(self, target: Tensor) -> Tensor:
        """The baseline's loss for each sample."""


def objective_for(task: Task, statistics: Mapping[str, Tensor]) -> Objective[Task]:
    TASKS.import_beside(type(task), "objective")
    if type(task) not in _objectives:
        problem = f"the task `{task.name}` has no objective"
        raise InputError(problem, fix=f"subclass `Objective` with `of={type(task).__name__}`")
    return _objectives[type(task)](task, statistics)
