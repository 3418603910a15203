"""What a task declares: the size of its head, its stored statistics and its ONNX outputs. No torch here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from layers.base import Layer, Param
from layers.discovery import Registry
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node, Target
from layers.kinds.dense.spec import Dense
from layers.shapes import Shape
from layers.tasks.threshold import ThresholdGoal

if TYPE_CHECKING:
    from layers.tasks.loss import Loss
    from layers.wiring import Site

TASKS: "Registry[Task]" = Registry("task", "layers/tasks/*/spec.py")


@dataclass(frozen=True)
class Decision:
    """How a head turns its probabilities into an answer."""

    threshold: float | str | ThresholdGoal | None = None
    """The probability from which a label is given, or a metric or a goal for which to choose that probability."""
    positive: str | None = None
    """The label of the class that the threshold is for. Of two classes, the rarer is the default."""
    calibrate: bool = True
    """Whether to take the effect of class weights out of the predicted probabilities."""
    is_balanced: bool = False
    """Whether training draws the classes equally often. The answers then favour rare classes, as with class weights."""

    @property
    def goal(self) -> ThresholdGoal | None:
        return self.threshold if isinstance(self.threshold, ThresholdGoal) else None

    @property
    def starting_threshold(self) -> float:
        """The threshold before any tuning: the number that was given, or else one half."""
        return float(self.threshold) if isinstance(self.threshold, int | float) else 0.5


class OnnxOutput(NamedTuple):
    """One output of an exported model: the name of its value in the ONNX graph, and its description for users."""

    value: str
    dtype: str
    shape: Sequence[int]
    """The output's shape for one sample, or for one step if the target has a value for each."""
    meaning: str


@dataclass(frozen=True)
class Task(ABC):
    """How a head learns a target: its size, losses, statistics and exports. Passing `name=` to a subclass registers
    it."""

    name: ClassVar[str]
    learns: ClassVar[str]
    """The kind of target, as in `Target.task`, that this task can learn. By default the task's own name."""
    noun: ClassVar[str]
    """What messages call a target of this task, such as "a category"."""
    losses: ClassVar[Mapping[str, Sequence[str]]]
    """The types of loss that choose this task, the default first, each with the options that it takes."""
    other_type: ClassVar[str | None] = None
    """The column type to suggest under `data.types` when a user asks for a loss that does not suit this task."""
    takes_transform: ClassVar[bool] = False
    """Whether the head's option `transform` applies to this task."""
    takes_threshold: ClassVar[bool] = False
    """Whether the head's options `threshold` and `positive` apply to this task."""
    takes_softmax: ClassVar[bool] = False
    """Whether a network may end in a softmax for this task. The task then gets the logarithms of the probabilities."""
    onnx_outputs: ClassVar[Sequence[str]]
    """The names of the task's exported outputs, each of which follows `TARGET.`. The first holds the predictions."""

    target: Target
    loss: "Loss"
    transform: str | None = None
    decision: Decision = field(default_factory=Decision)

    def __init_subclass__(cls, name: str | None = None, learns: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name, cls.learns = name, learns or name
            if learns is not None and not TASKS.is_built_in(cls):
                TASKS.called(learns)  # a misspelt name would only make the task's losses suit no target
            TASKS.add(name, cls)

    @property
    @abstractmethod
    def width(self) -> int:
        """How many values the network gives for each sample or step."""

    def output_shapes(self) -> list[Shape]:
        """List the shapes in which a network may give the task's `width` values for one sample."""
        return [(self.width,)]

    def check_output(self, name: str, shape: Shape) -> None:
        """Raise `InputError` if values of this shape cannot predict the target called `name`."""
        if shape not in self.output_shapes() and len(shape) != 1:
            fix = "put a `global_pool` or `flatten` layer before it"
            raise InputError(f"`{name}` has one value per sample, so it needs a vector", fix=fix)
        if shape not in self.output_shapes():
            raise InputError(f"`{name}` needs {self.width} values", fix="use `head`, which sizes itself")

    def head_layers(self, name: str, x: Shape) -> list[Layer]:
        """List the layers of a `head` that reads the shape `x` and predicts the target `name`. One of them has
        weights."""
        return [Dense(units=self.width)]

    def connect(self, site: "Site", source: Node) -> Node:
        """Give the node that the loss reads, given the node `source` that predicts the target.

        A task may add layers here, or note in `site.draft.mistakes` that an earlier layer does not suit the task.
        """
        return source

    def adapt(self, site: "Site", source: Node) -> Self:
        """Give the task with what it must know of the layers that lead to `source`. Most tasks need nothing."""
        return self

    def check(self, name: str) -> None:  # noqa: B027 (most tasks have nothing to add)
        """Raise `InputError` if the head's options do not fit the target called `name`."""

    @abstractmethod
    def statistics(self) -> dict[str, Param]:
        """Declare the values that are computed from the training targets and stored with the weights, by name."""

    def check_export(self) -> None:  # noqa: B027 (most tasks can be exported)
        """Raise `InputError` if no exported model can give this task's predictions."""

    @abstractmethod
    def to_onnx(self, graph: OnnxBuilder, y: str, *inputs: Any, **_: Any) -> Sequence[OnnxOutput]:
        """Write each of `onnx_outputs`, given the network's values `y`.

        If the target has a `source`, that input comes next. The statistics follow by keyword, as NumPy arrays.
        """

    def derive_in_onnx(self, graph: OnnxBuilder, predictions: str, **_: Any) -> Sequence[OnnxOutput]:
        """Write the `onnx_outputs` after the first, given the first. The statistics follow by keyword.

        Exporting an average of several models needs this, if there are such outputs.
        """
        if len(self.onnx_outputs) > 1:
            problem = f"the task `{self.name}` cannot export an average of models"
            raise InputError(problem, fix="give it a method `derive_in_onnx`, or export as .pt2")
        return []

    def average_to_onnx(self, graph: OnnxBuilder, members: str) -> str:
        """Write the ONNX nodes that average an ensemble's members, from `(..., members, width)` to `(..., width)`."""
        return graph.node("ReduceMean", members, axes=[-2], keepdims=0)


class DecodedTask(Task):
    """A task whose network gives values at steps of its own, from which one answer for each sample is decoded.

    Its objective is a `DecodingObjective`. An export gives the values of the steps, with zeros past the last one.
    """


class BalanceableTask(Task):
    """A task of classes that training can draw equally often. `Decision.is_balanced` says that it does."""

    @abstractmethod
    def check_balance(self, name: str) -> None:
        """Raise `InputError` if the head's options do not go with balanced draws of the target called `name`."""

    @abstractmethod
    def compute_logit_shifts(self, statistics: Mapping[str, Any]) -> list[float]:
        """Give the `width` numbers that training adds to the network's values before the loss of a balanced draw.

        They account for all that the draws change, so the network itself learns the classes at their true shares.
        """
