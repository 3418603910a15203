"""Comparing a source with the summary in a checkpoint: column by column, and by the predictions."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from layers.errors import InputError, counted, suggestion
from trainer.data.rows import Split
from trainer.data.tally import Tally
from trainer.dataset.sampler import ROWS
from trainer.dataset.summary import measure_inputs
from trainer.drift.shifts import LEAST_SIZE, Shift, find_least_visible
from trainer.evaluation.summarising import measure_predictions
from trainer.readers.in_memory import Readable

if TYPE_CHECKING:
    from trainer.inference.model import Model

FEWEST_ROWS = 20


@dataclass(frozen=True)
class Drift:
    """How a source differs from a model's training data. A column with several measures has its largest shift."""

    rows: int
    columns: dict[str, Shift]
    """By column, with the flagged and the largest shifts first."""
    predictions: dict[str, Shift]
    notes: Sequence[str]

    @property
    def shifted(self) -> list[str]:
        return [name for name, shift in self.columns.items() if shift.is_flagged]

    @property
    def is_flagged(self) -> bool:
        return any(each.is_flagged for each in (*self.columns.values(), *self.predictions.values()))

    def to_json(self) -> dict[str, Any]:
        def describe(shifts: dict[str, Shift]) -> dict[str, Any]:
            return {
                name: {
                    "measure": each.training.aspect or "value",
                    "size": each.size,
                    "p_value": each.p_value,
                    "shifted": each.is_flagged,
                }
                for name, each in shifts.items()
            }

        parts = {"columns": describe(self.columns), "predictions": describe(self.predictions)}
        return {"shifted": self.shifted, **parts, "rows": self.rows, "notes": list(self.notes)}


def detect_drift(model: "Model", source: Readable, ignored: Collection[str] = ()) -> Drift:
    """Measure how far each column of `source` but the `ignored` ones, and the predictions, are from training's."""
    if model.encoding.sampler != ROWS:
        problem = f"drift compares rows that stand alone, and this model reads {model.encoding.sampler}"
        raise InputError(problem, fix="score it on the newest data, with `stackfit evaluate --data`")
    summary, tally, rows = model.summary, Tally(), 0
    for name in set(ignored) - (known := {each.column for each in summary.columns}):
        raise InputError(f"the model reads no column `{name}`", fix=suggestion(name, known), place="--ignore")
    counts = [np.zeros(len(each.counts), int) for each in summary.columns]
    predicted = [np.zeros(len(each.counts), int) for each in summary.predictions]
    for chunk in model.read_inputs(source):
        samples, rows = model.encoding.encode(chunk, tally, with_targets=False), rows + len(chunk)
        for total, training, now in zip(
            counts, summary.columns, measure_inputs(model.encoding, samples), strict=True
        ):
            total += training.count(now.values)
        predictor = model.predictor(Split.whole(samples))
        for part in predictor.chunks() if predicted and len(chunk) else ():
            measured = measure_predictions(predictor, part)
            for total, training, now in zip(predicted, summary.predictions, measured, strict=True):
                total += training.count(now.values)
    if rows < FEWEST_ROWS:
        problem = f"the data has {counted(rows, 'row')}, which is too few to show drift"
        raise InputError(problem, fix=f"give at least {FEWEST_ROWS}, and better some hundreds")
    watched = [pair for pair in zip(summary.columns, counts, strict=True) if pair[0].column not in ignored]
    measures, notes = max(len(watched) + len(predicted), 1), tally.notes()
    trained_on = max((sum(each.counts) for each in summary.columns), default=rows)
    if (least := find_least_visible(trained_on, rows, measures)) > 1.5 * LEAST_SIZE:
        few = f"{rows:,} rows" if rows <= trained_on else f"the {trained_on:,} training rows"
        notes.insert(
            0, f"{few} are too few to show a small drift: a shift under about {least:.2f} may go unseen"
        )
    return Drift(
        rows,
        _keep_largest(Shift.between(*pair, measures) for pair in watched),
        _keep_largest(
            Shift.between(*pair, measures) for pair in zip(summary.predictions, predicted, strict=True)
        ),
        notes,
    )


def _keep_largest(shifts: Iterable[Shift]) -> dict[str, Shift]:
    largest: dict[str, Shift] = {}
    for shift in sorted(shifts, key=lambda each: (not each.is_flagged, -each.size)):
        largest.setdefault(shift.training.column, shift)
    return largest
