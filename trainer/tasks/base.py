"""What a task offers to users: an encoder for its targets, and an evaluator for its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl

from layers.discovery import Registry
from layers.errors import InputError
from layers.graph import Target
from layers.tasks.base import Task
from trainer.config.data import DataConfig
from trainer.config.table_format import TableFormat
from trainer.data.encoder import Encoder
from trainer.data.rows import Array, Field, Ragged, Rows, Samples, Split, TrainingField, lengths_of, steps_of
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
    """A target's values for some rows, as training and scoring take them."""

    values: Field
    labels: tuple[str, ...] = ()
    """The label that each code stands for: the training labels, then any that only these rows have."""
    filled: Ragged | None = None
    """For a target with blank steps, true at each step that has a value. A blank step holds a placeholder."""
    context: Mapping[str, Array] = MappingProxyType({})
    """Further arrays that scoring needs, with a row for each sample. Metrics find them in `Predictions.context`."""


class TargetEncoder(Encoder):
    """Turns one target's cells into the values that a network learns. Passing `kind=` to a subclass registers it."""

    timeline: str | None = None
    """For a target with a value at each step of a sequence, the name of the input that holds the sequence."""

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind
            TARGET_ENCODERS.add(kind, cls)

    @classmethod
    def fit(cls, field: TrainingField, inputs: Sequence[InputEncoder], data: DataConfig) -> Self:
        """Make the encoder from the target's training rows. The encoders in `inputs` have been fitted already."""
        return cls(name=field.name, timeline=field.timeline)

    @abstractmethod
    def signature(self) -> Target:
        """Describe the target to the network: its task, and its labels or its shape."""

    @abstractmethod
    def treatment(self) -> str:
        """Tell the user in a few words how the target is learnt, such as "regression"."""

    @abstractmethod
    def encode(self, rows: Rows, inputs: Mapping[str, Field], tally: Tally) -> EncodedTarget:
        """Encode the target of some rows. `inputs` holds the encoded inputs of those rows, by name."""

    def read_entries(self, rows: Rows) -> pl.Series:
        """Give the target's cells: one for each sample, or one for each step of each sample. A blank step is null."""
        column = rows.column(self.name)
        return column if self.timeline is None else flatten_steps(column)

    def from_entries(self, rows: Rows, values: Array, labels: tuple[str, ...] = ()) -> EncodedTarget:
        """Make the encoded target from a flat array, which has a value for each sample or for each step of the rows."""
        if self.timeline is None:
            return EncodedTarget(values, labels)
        lengths, entries = lengths_of(rows.column(self.name)), self.read_entries(rows)
        filled = Ragged(entries.is_not_null().to_numpy(), lengths) if entries.has_nulls() else None
        return EncodedTarget(Ragged(values, lengths), labels, filled)

    def check_sentinels(self, rows: Rows, format: TableFormat) -> None:
        """Before a new run, raise `InputError` if the target holds placeholders such as -999."""

    def default_network(
        self, inputs: Sequence[InputEncoder], targets: Sequence["TargetEncoder"], *, is_pretrained: bool
    ) -> Layers | None:
        """Give the whole default network for this target, or `None` for the usual branch for each input and a head."""
        return None

    def recipe(self) -> Recipe:
        """Give the default training settings that suit this target."""
        return Recipe()


def flatten_steps(lists: pl.Series) -> pl.Series:
    """Put the items of all the lists into one series, with null for an empty string."""
    steps = steps_of(lists)
    return steps.replace("", None) if steps.dtype == pl.String else steps


class PredictionColumn(NamedTuple):
    """One column of the table that `predict` writes."""

    values: pl.Series
    """The column's name and cells, with a cell for each sample, or for each step if the target has steps."""
    holds_labels: bool = False
    """Whether the cells are the target's labels, which are then spelt as the training data spelt them."""

    @classmethod
    def of(cls, name: str, values: Array) -> Self:
        """Make a column of numbers from `(entries,)`, or a column of lists from `(entries, length)`."""
        column = pl.Series(name, np.ascontiguousarray(values))
        return cls(column if values.ndim == 1 else column.arr.to_list())


T_co = TypeVar("T_co", bound=Task, covariant=True)


class Evaluator(ABC, Generic[T_co]):
    """Scores one target's predictions, and shows them. Passing `of=` to a subclass registers it for that task.

    An entry is a sample, or one step of a sample if the target has a value for each. `values` holds all that the
    task predicts for each entry, such as a probability for each class, and `actual` holds the truth.
    """

    lists_mistakes: ClassVar[bool] = True
    """Whether the report shows the samples with the largest errors, after the task's own tables and charts."""

    def __init_subclass__(cls, of: type[Task] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if of is not None:
            EVALUATORS.add(of.name, cls)

    def __init__(self, name: str, task: T_co, statistics: Mapping[str, Array]) -> None:
        """`name` is the target's name, and `statistics` holds the task's statistics as the network stores them."""
        self.name = name
        self.task = task
        self.statistics = statistics
        self.head = "head"
        """The name of the layer that predicts the target, as in `network.layers.NAME.threshold`."""

    @abstractmethod
    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        """Make new metrics for a split with these labels and this many samples.

        The headline metric comes first. The loss is not listed, since every task reports it.
        """

    def check(self, split: Split) -> None:
        """Raise `InputError` for a target value that the head cannot learn."""

    def answers(self, values: Array) -> Array:
        """Reduce all that is predicted for each entry to one answer, such as probabilities to the likeliest class."""
        return values

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        """Convert a batch to the form that the user's own metrics take.

        Each scored item, such as a pixel, becomes one entry, and items with missing values are left out.
        """
        return [batch]

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        """Make the columns that `predict` writes. `actual` is given only for a target that follows from the inputs."""
        return [PredictionColumn.of(self.name, self.answers(values))]

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        """Make a column of the true values, in the same form as the column of predicted answers."""
        return (
            pl.Series(actual, nan_to_null=True)
            if actual.ndim == 1
            else pl.Series(as_rows(actual)).arr.to_list()
        )

    def rounding_scale(self, values: Array, samples: Samples) -> Array:
        """Give the scale of each prediction, for checking an exported model.

        The check divides the difference between the export's prediction and the original's by this scale.
        """
        scale: Array = np.maximum(np.abs(values), 1)
        return scale

    def loss_definition(self) -> Hashable:
        """Give a value that is equal for two models only if their losses on this target can be compared."""
        return self.task.name, str(self.task.loss), self.task.transform

    def errors(self, batch: Predictions) -> Array:
        """Rate how bad each entry's answer is, with 0 for a right one. The report shows the worst."""
        errors: Array = np.nanmean(as_rows(np.abs(batch.answers - batch.actual)), 1)
        return errors

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        """Spell one entry's true value for the report."""
        return format_numbers(np.ravel(actual))

    def predicted_text(self, values: Array) -> str:
        """Spell one entry's prediction for the report."""
        return self.actual_text(self.answers(values[None])[0], self.task.target.labels)

    def comparison_texts(self, batch: Predictions, entry: int, labels: Sequence[str]) -> dict[str, str]:
        """Give the texts that the report shows for a wrong prediction, keyed by heading, such as "actual"."""
        return {
            "actual": self.actual_text(batch.actual[entry], labels),
            "predicted": self.predicted_text(batch.values[entry]),
        }

    def baseline(self, constant: Predictions) -> Predictions:
        """Give the predictions that the model is compared with. `constant` holds those of the best constant answer."""
        return constant

    def baseline_caption(self, values: Array) -> str:
        """Explain the baseline in a sentence. `values` is the best constant prediction for one entry."""
        return f"The baseline ignores the inputs and always answers {self.baseline_text(values)}."

    def baseline_text(self, values: Array) -> str:
        """Complete the sentence "The baseline always answers ...", given its prediction for one entry."""
        return self.predicted_text(values)

    def details(self, batch: Predictions) -> dict[str, Array]:
        """Pick the arrays that the report's charts need, with a row for each entry.

        They are kept for the whole split, so each row must be only a few numbers.
        """
        return {}

    def advice(self, result: "EvaluationResult") -> TextTable | None:
        """Make a table for the terminal to show under the scores, if the scores alone would mislead."""
        return None

    def blocks(self, result: "EvaluationResult") -> Iterator[Block]:
        """Make the task's own tables and charts for the report."""
        return iter(())


def evaluator_for(name: str, task: Task, statistics: Mapping[str, Array] | None = None) -> Evaluator[Task]:
    """Make the evaluator of the target called `name`.

    `statistics` are the arrays that the network stores for the task, such as class priors. Without them, their initial
    values are used. A task without an evaluator of its own uses that of its nearest base class.
    """
    if statistics is None:
        statistics = {key: np.full(param.shape, param.init) for key, param in task.statistics().items()}
    lineage = [each.name for each in type(task).__mro__ if issubclass(each, Task) and hasattr(each, "name")]
    if (nearest := next((each for each in lineage if each in EVALUATORS), None)) is None:
        problem = f"the task `{task.name}` has no evaluator"
        raise InputError(problem, fix=f"subclass `Evaluator` with `of={type(task).__name__}`")
    return EVALUATORS[nearest](name, task, statistics)


def list_metric_names(task: Task) -> list[str]:
    """Name the metrics that are reported for a task: the loss, the headline metric, then the others."""
    return ["loss", *(metric.name for metric in evaluator_for("", task).metrics(task.target.labels, 1))]


def load_metrics() -> dict[str, type[Metric]]:
    """Import every task's evaluator, and give all the metrics that are then declared, by name."""
    EVALUATORS.load()
    return METRICS
