from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from layers.errors import Mistake, Mistakes, counted
from layers.tasks.sequence.spec import AlignedSequence, SequenceTask, WrittenSequence
from layers.tasks.sequence.target import NOTHING
from trainer.data.rows import Array, Indices, Ragged, Split, values_of
from trainer.figures.blocks import Block
from trainer.scores.metrics import Metric, Predictions
from trainer.tasks.base import Evaluator, PredictionColumn
from trainer.tasks.result import EvaluationResult
from trainer.tasks.sequence.encoder import TRUE_TEXT
from trainer.tasks.sequence.metrics import ErrorRate, ExactMatch, count_edits, list_codes
from trainer.tasks.sequence.report import draw_worst_outputs

ROWS_NAMED = 3

S_co = TypeVar("S_co", bound=SequenceTask, covariant=True)


class SequenceEvaluator(Evaluator[S_co], of=WrittenSequence):
    """Scores and shows sequences. A sample's values are the probability of its answer, then that answer's codes."""

    def metrics(self, labels: Sequence[str], samples: int) -> list[Metric]:
        return [ErrorRate(self.task.target.unit), ExactMatch()]

    def answers(self, values: Array) -> Array:
        return values[:, 1:].astype(np.int32)

    def _spell(self, codes: Array, labels: Sequence[str]) -> pl.Series:
        """Write each row of codes as a list of its units."""
        return pl.Series(
            self.name, [[labels[code - 1] for code in row] for row in list_codes(codes)], pl.List(pl.String)
        )

    def _write_texts(self, codes: Array, labels: Sequence[str]) -> pl.Series:
        return self._spell(codes, labels).list.join(self.task.target.joiner)

    def actual_column(self, actual: Array, labels: Sequence[str]) -> pl.Series:
        return (self._spell if self.task.target.unit == "item" else self._write_texts)(actual, labels)

    def columns(self, values: Array, actual: Array | None) -> list[PredictionColumn]:
        answers = self.actual_column(self.answers(values), self.task.target.labels)
        return [PredictionColumn(answers), PredictionColumn.of(f"{self.name}_confidence", values[:, 0])]

    def observations(self, batch: Predictions) -> Iterable[Predictions]:
        texts = self._write_texts(batch.answers, self.task.target.labels).to_numpy()
        return [replace(batch, values=batch.values[:, :1], answers=texts, actual=batch.context[TRUE_TEXT])]

    def loss_definition(self) -> Hashable:
        return super().loss_definition(), self.task.target.unit, frozenset(self.task.target.labels)

    def errors(self, batch: Predictions) -> Array:
        return count_edits(batch)

    def actual_text(self, actual: Array, labels: Sequence[str]) -> str:
        return str(self._write_texts(actual[None], labels).item())

    def predicted_text(self, values: Array) -> str:
        return f"{super().predicted_text(values) or '(nothing)'} (confidence {values[0]:.2g})"

    def baseline_caption(self, values: Array) -> str:
        unit = self.task.target.unit
        return f"The loss is in nats for each {unit}. The baseline knows only how often each {unit} occurs."

    def details(self, batch: Predictions) -> dict[str, Array]:
        sequences = {"actual": batch.actual, "answer": batch.answers}
        return {name: np.fromiter(list_codes(codes), object, len(codes)) for name, codes in sequences.items()}

    def blocks(self, result: EvaluationResult) -> Iterator[Block]:
        return draw_worst_outputs(result, self.task.target.joiner)


class AlignedEvaluator(SequenceEvaluator[AlignedSequence], of=AlignedSequence):
    def check(self, split: Split) -> None:
        """Refuse targets that CTC cannot write: it needs a step for each unit, and a blank between equal ones."""
        codes, steps = values_of(split.target(self.name)), self._count_steps(split)
        is_repeat = (codes[:, 1:] == codes[:, :-1]) & (codes[:, 1:] != NOTHING)
        needed = np.count_nonzero(codes, axis=1) + is_repeat.sum(1)
        rows = np.flatnonzero(needed > steps)
        fix = (
            "check that the row's text belongs to it, or give the network more steps with a smaller `stride`"
        )
        mistakes = Mistakes(
            Mistake(
                f"`{self.name}` needs {needed[row]:,} steps for CTC, and the network has {steps[row]:,} for this row",
                fix,
                place=split.samples.place(int(split.rows[row])),
            )
            for row in rows[:ROWS_NAMED]
        )
        if len(rows) > ROWS_NAMED:
            problem = f"`{self.name}` is too long for CTC in {counted(len(rows) - ROWS_NAMED, 'more row')}"
            mistakes.append(
                Mistake(
                    problem,
                    "use a smaller `stride`, or a `decoder`, which writes any length",
                    ("data", "target"),
                )
            )
        mistakes.raise_any()

    def _count_steps(self, split: Split) -> Indices:
        if isinstance(source := self.task.steps_from, int):
            return np.full(len(split), source)
        field = split.samples.inputs[source]
        assert isinstance(field, Ragged)
        lengths = field.lengths[split.rows]
        for shift, stride in self.task.length_rules:
            lengths = ((lengths + shift) // stride + 1).clip(min=0) * (lengths > 0)
        return lengths
