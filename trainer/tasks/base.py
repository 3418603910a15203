"""What a task offers to users: an encoder for its targets, and an evaluator for its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from layers.discovery import Registry
from layers.graph import Target
from layers.tasks.base import Task
from trainer.config.data import DataConfig
from trainer.config.table_format import TableFormat
from trainer.data.encoder import Encoder
from trainer.data.rows import Array, Field, Ragged, Rows, Split, TrainingField, lengths_of, steps_of
from trainer.data.tally import Tally
from trainer.figures.blocks import Block, TextTable
from trainer.figures.formatting import format_numbers
from trainer.inputs.base import InputEncoder, Layers
from trainer.scores.metrics import METRICS, Metric, Predictions, as_rows
from trainer.tasks.recipe import Recipe

if TYPE_CHECKING:
    from trainer.tasks.result import EvaluationResult

TARGET_ENCODERS: "Registry[TargetEncoder]" = Registry("kind of target", "trainer/tasks/*/encoder.py")
EVALUATORS: "Registry[Evaluator[Any]]" = Registry("task", "trainer/tasks/*/evaluator.py")


class EncodedTarget(NamedTuple):
    values: Field
    labels: tuple[str, ...] = ()
    """What its codes stand for: the training labels, then any that only these rows have."""
    filled: Ragged | None = None
    """True at each step that has a value, if some do not. Those hold a placeholder."""
    context: Mapping[str, Array] = MappingProxyType({})
    """What scoring needs of each sample besides `values`. Metrics find it in `Predictions.context`."""


class TargetEncoder(Encoder):
    """Reads one target. Passing `kind=` to a subclass registers it."""

    timeline: str | None = None
    """The input whose steps each have a value."""

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind
            TARGET_ENCODERS.add(kind, cls)

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        return cls(name=field.name, timeline=field.timeline)

    @abstractmethod
    def signature(self) -> Target: ...

    @abstractmethod
    def treatment(self) -> str:
        """A few words on what the field is taken for."""

    @abstractmethod
    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        """`inputs` are those of the same rows, encoded."""

    def entries(self, rows: Rows) -> pl.Series:
        """The target's cells: one for each sample, or for each step. A blank step is null."""
        column = rows.column(self.name)
        return column if self.timeline is None else filled_steps(column)

    def from_entries(self, rows: Rows, values: Array, labels: tuple[str, ...] = ()) -> EncodedTarget:
        """The target, given a value for each of `entries`."""
        if self.timeline is None:
            return EncodedTarget(values, labels)
        lengths, entries = lengths_of(rows.column(self.name)), self.entries(rows)
        filled = Ragged(entries.is_not_null().to_numpy(), lengths) if entries.has_nulls() else None
        return EncodedTarget(Ragged(values, lengths), labels, filled)

    def refuse_marks(self, rows: Rows, format: TableFormat) -> None:
        """Before a new run, reject placeholders such as -999."""

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence["TargetEncoder"], *, is_pretrained: bool
    ) -> Layers | None:
        """The whole default network, if the usual branches and head would not do."""
        return None

    def recipe(self) -> Recipe:
        """The training settings that suit this target."""
        return Recipe()


def filled_steps(lists: pl.Series) -> pl.Series:
    """The items of all the lists, with null for a blank one."""
    steps = steps_of(lists)
    return steps.replace("", None) if steps.dtype == pl.String else steps


class PredictionColumn(NamedTuple):
    values: pl.Series
    """One for each entry."""
    holds_labels: bool = False
    """They are spelt like the target's cells."""

    @classmethod
    def of(cls, name: str, values: Array) -> Self:
        """Make a column of numbers from `(entries,)`, or a column of lists from `(entries, length)`."""
        column = pl.Series(name, np.ascontiguousarray(values))
        return cls(column if values.ndim == 1 else column.arr.to_list())


T_co = TypeVar("T_co", bound=Task, covariant=True)


class Evaluator(ABC, Generic[T_co]):
    """Scores one target's predictions, and shows them. Passing `of=` to a subclass registers it for that task."""

    lists_mistakes: ClassVar[bool] = True
    """Whether the report shows the samples with the largest `errors`, after the task's own `blocks`."""

    def __init_subclass__(cls, of: type[Task] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if of is not None:
            EVALUATORS.add(of.name, cls)

    def __init__(self, name: str, task: T_co, statistics: Mapping[str, Array]) -> None:
        """`statistics` are the task's, as the network stores them."""
        self.name = name
        self.task = task
        self.statistics = statistics
        self.head = "head"
        """What overrides call the layer that predicts it."""

    @abstractmethod
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        """Fresh ones for a split with these labels and this many samples, the headline first. The loss is added."""

    def check(self, split: Split) -> None:
        """Raise `InputError` for a target value that the head cannot learn."""

    def answers(self, values: Array) -> Array:
        """The one answer for each entry, from all that is predicted for it."""
        return values

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        """The batch as a user's metric takes it: an entry for each thing that is scored, and none missing."""
        return [batch]

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        """What `predict` writes. `actual` is given only for a target that follows from the inputs."""
        return [PredictionColumn.of(self.name, self.answers(values))]

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        """The truth for each entry, in the form of the first of `columns`."""
        return (
            pl.Series(actual, nan_to_null=True)
            if actual.ndim == 1
            else pl.Series(as_rows(actual)).arr.to_list()
        )

    def rounding_scale(self, values: Array) -> Array:
        """What a difference from these predictions is measured against, when an export is checked."""
        scale: Array = np.maximum(np.abs(values), 1)
        return scale

    def loss_definition(self) -> Hashable:
        """Equal for models whose losses can be compared."""
        return self.task.name, str(self.task.loss), self.task.transform

    def errors(self, batch: Predictions) -> Array:
        """How bad each entry's answer is, with 0 for a right one. The report shows the worst."""
        errors: Array = np.nanmean(as_rows(np.abs(batch.answers - batch.actual)), 1)
        return errors

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        """One entry of the truth, for people."""
        return format_numbers(np.ravel(actual))

    def predicted_text(self, values: Array) -> str:
        """One entry of the predictions, for people."""
        return self.actual_text(self.answers(values[None])[0], self.task.target.labels)

    def comparison_texts(self, batch: Predictions, entry: int, labels: Sequence[str]) -> dict[str, str]:
        """What the report says of a mistaken entry, by heading."""
        return {
            "actual": self.actual_text(batch.actual[entry], labels),
            "predicted": self.predicted_text(batch.values[entry]),
        }

    def baseline(self, constant: Predictions) -> Predictions:
        """What the model is compared with, given the predictions of the best constant answer."""
        return constant

    def baseline_caption(self, values: Array) -> str:
        return f"The baseline ignores the inputs and always answers {self.baseline_text(values)}."

    def baseline_text(self, values: Array) -> str:
        """What the baseline, which always predicts `values`, answers."""
        return self.predicted_text(values)

    def details(self, batch: Predictions) -> dict[str, Array]:
        """What `blocks` needs of each entry besides the metrics. It is kept, so it must be a few numbers."""
        return {}

    def advice(self, result: "EvaluationResult") -> TextTable | None:
        """What the console shows under the scores, where those alone would mislead."""
        return None

    def blocks(self, result: "EvaluationResult") -> Iterator[Block]:
        """The task's own part of the report."""
        return iter(())


def evaluator_for(name: str, task: Task, statistics: Mapping[str, Array] | None = None) -> Evaluator[Task]:
    """Without `statistics`, as before training, each has its starting value."""
    if statistics is None:
        statistics = {key: np.full(param.shape, param.init) for key, param in task.statistics().items()}
    return EVALUATORS.called(task.name)(name, task, statistics)


def metric_names(task: Task) -> list[str]:
    """What is reported for a task: the loss, the headline metric, then the others."""
    return ["loss", *(metric.name for metric in evaluator_for("", task).metrics(task.target.labels, 1))]


def declared_metrics() -> dict[str, type[Metric]]:
    """Those of every task, by name."""
    EVALUATORS.load()
    return METRICS
