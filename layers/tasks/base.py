"""What a task declares: the size of its head, its stored statistics and its ONNX outputs. No torch here."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from layers.base import Layer, Param
from layers.discovery import Registry
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node, Target
from layers.kinds.dense.spec import Dense
from layers.shapes import Shape

if TYPE_CHECKING:
    from layers.tasks.loss import Loss
    from layers.wiring import Site

TASKS: "Registry[Task]" = Registry("task", "layers/tasks/*/spec.py")


@dataclass(frozen=True)
class Decision:
    """How a head turns its probabilities into an answer."""

    threshold: float | str | None = None
    """A probability, or the metric for which one is chosen on validation rows."""
    positive: str | None = None
    calibrate: bool = True

    @property
    def starting_threshold(self) -> float:
        """The threshold before any tuning: the number that was given, or else one half."""
        return float(self.threshold) if isinstance(self.threshold, int | float) else 0.5


class OnnxOutput(NamedTuple):
    value: str
    dtype: str
    shape: Sequence[int]
    """Of one sample, or of one step."""
    meaning: str


@dataclass(frozen=True)
class Task(ABC):
    """A target as one head learns it. Passing `name=` to a subclass registers it."""

    name: ClassVar[str]
    learns: ClassVar[str]
    """The `Target.task` of the targets that it can learn. By default its own name."""
    noun: ClassVar[str]
    """What such a target is, for messages."""
    losses: ClassVar[Mapping[str, Sequence[str]]]
    """The types of loss that choose this task, the default first, each with the options that it takes."""
    other_type: ClassVar[str | None] = None
    """The entry of `data.types` that someone who asks for an unsuitable loss is likely to want."""
    takes_transform: ClassVar[bool] = False
    takes_threshold: ClassVar[bool] = False
    takes_softmax: ClassVar[bool] = False
    """Its output may read probabilities, which reach the task as their logarithms."""
    onnx_outputs: ClassVar[Sequence[str]]
    """What follows `TARGET.` in the names of its ONNX outputs. The first holds what `predict` computes."""

    target: Target
    loss: "Loss"
    transform: str | None = None
    decision: Decision = field(default_factory=Decision)

    def __init_subclass__(cls, name: str | None = None, learns: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name, cls.learns = name, learns or name
            TASKS.add(name, cls)

    @property
    @abstractmethod
    def width(self) -> int:
        """How many values the network gives for each sample or step."""

    def output_shapes(self) -> list[Shape]:
        """The shapes in which a network may give those values for a sample."""
        return [(self.width,)]

    def check_output(self, name: str, shape: Shape) -> None:
        """Raise `InputError` if values of this shape cannot predict the target called `name`."""
        if shape not in self.output_shapes() and len(shape) != 1:
            fix = "put a `global_pool` or `flatten` layer before it"
            raise InputError(f"`{name}` has one value per sample, so it needs a vector", fix=fix)
        if shape not in self.output_shapes():
            raise InputError(f"`{name}` needs {self.width} values", fix="use `head`, which sizes itself")

    def head_layers(self, name: str, x: Shape) -> list[Layer]:
        """What a `head` puts between its input and its output. One of the layers has weights."""
        return [Dense(units=self.width)]

    def connect(self, site: "Site", source: Node) -> Node:
        """Give the node that the loss reads, from the one that predicts the target.

        A task may add layers here, or note in `site.draft.mistakes` that an earlier layer does not suit it.
        """
        return source

    def check(self, name: str) -> None:  # noqa: B027 (most tasks have nothing to add)
        """Raise `InputError` if the head's options do not fit the target called `name`."""

    @abstractmethod
    def statistics(self) -> dict[str, Param]:
        """What is precomputed from the training targets, and stored with the weights."""

    @abstractmethod
    def to_onnx(self, graph: OnnxBuilder, y: str, *inputs: Any, **_: Any) -> Sequence[OnnxOutput]:
        """Write each of `onnx_outputs`, given the network's values `y`.

        If the target has a `source`, that input comes next. The statistics follow by keyword, as NumPy arrays.
        """

    def average_to_onnx(self, graph: OnnxBuilder, members: str) -> str:
        """From `(..., members, width)` to the values of the whole ensemble."""
        return graph.node("ReduceMean", members, axes=[-2], keepdims=0)
