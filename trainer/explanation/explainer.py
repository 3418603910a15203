"""Explaining one target's predictions as a base plus a part for each of the user's columns."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from layers.errors import InputError, listing, suggestion
from layers.tasks.base import Task
from trainer.data.rows import Array, Field, Indices, Ragged, Rows, Samples, Split, values_of
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding, change_inputs
from trainer.dataset.row_sampler import RowSampler
from trainer.dataset.sampler import ROWS
from trainer.explanation.background import Background
from trainer.inference.predictor import Predictor
from trainer.inputs.abilities import HoldsCells
from trainer.readers.in_memory import Readable
from trainer.readers.tables.source_columns import prepend_columns
from trainer.tasks.evaluator_abilities import AnswersOnce, select_single_answers

if TYPE_CHECKING:
    from trainer.inference.model import Model

BACKGROUND_ROWS = {10: 32, 128: 16, math.inf: 8}
"""The rows of the background, by the most columns that get so many. The work grows with rows times columns."""
VALUES_AT_ONCE = 2_000_000
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Explanation:
    """The explained predictions of some samples."""

    rows: Rows
    samples: Samples
    aspects: Indices
    """For each sample, the index of the aspect that is explained, such as a class."""
    predictions: Array
    bases: Array
    whys: Array
    """`(samples, columns)`: what each column adds to the base."""


class Explainer:
    """Explains the predictions for one target of a model.

    `target` may be left out if the model has one. `aspect` names a class, a label or a vector's position.
    """

    def __init__(self, model: "Model", target: str | None = None, aspect: str | None = None) -> None:
        self.model = model
        self.evaluator = _choose_target(model, target)
        self.aspect = self.evaluator.main_aspect if aspect is None else _find_aspect(self.evaluator, aspect)
        self.columns = list(dict.fromkeys(name for each in model.encoding.inputs for name in each.places()))
        self.background = Background(model.encoding, model.summary, _count_background_rows(model.encoding))

    @property
    def passes(self) -> int:
        """How many times the model predicts a sample in order to explain it."""
        return 2 * self.background.count * (len(self.columns) + 1)

    def explain_source(
        self, source: Readable, tally: Tally, most: int | None = None
    ) -> Iterator[Explanation]:
        """Explain the samples of a source, or only the first `most`, a few at a time."""
        for rows in self.model.read_inputs(source):
            count = len(rows) if most is None else min(most, len(rows))
            for start in range(0, count, ROWS_AT_ONCE):
                some = rows.slice(start, min(start + ROWS_AT_ONCE, count))
                yield self.explain(some, self.model.encoding.encode(some, tally, with_targets=False))
            if most is not None and not (most := most - count):
                return

    def explain(self, rows: Rows, samples: Samples, check: Callable[[], None] = lambda: None) -> Explanation:
        """Explain some encoded samples. `check` is called before each pass of the model, and may raise to stop."""
        from trainer.explanation.shapley import estimate_shapley

        values, measured = self._predict(samples)
        shape, everyone = (samples.count, len(self.columns)), np.arange(samples.count)
        aspects = (
            self.evaluator.choose_aspects(values) if self.aspect is None else np.full(shape[0], self.aspect)
        )
        sampler = RowSampler(Split.whole(samples))

        def play(row: int, is_kept: Array) -> Array:
            check()
            repeated = np.arange(len(is_kept)) % samples.count
            hide = partial(self._hide_columns, dict(zip(self.columns, is_kept.T, strict=True)), row)
            return self.measure(
                change_inputs(self.model.encoding, hide, sampler.take(repeated)), aspects[repeated]
            )

        games, copies = [partial(play, row) for row in range(self.background.count)], count_copies(samples)
        whys = np.mean([estimate_shapley(game, shape, 1, seed, copies) for seed, game in enumerate(games)], 0)
        bases = np.mean([game(np.zeros(shape, bool)) for game in games], 0)
        predictions = measured[everyone, aspects]
        return Explanation(rows, samples, aspects, predictions, bases, _close_gap(whys, predictions - bases))

    def measure(self, samples: Samples, aspects: Indices) -> Array:
        """Predict the samples, and give the number that is explained for each."""
        chosen: Array = self._predict(samples)[1][np.arange(samples.count), aspects]
        return chosen

    def _predict(self, samples: Samples) -> tuple[Array, Array]:
        return measure_aspects(self.model.predictor, self.evaluator, samples)

    def _hide_columns(
        self, is_kept: Mapping[str, Array], row: int, encoding: Encoding, samples: Samples
    ) -> dict[str, Field]:
        """Give each input with the background's values wherever a sample's column is not kept."""
        inputs: dict[str, Field] = {}
        for encoder in encoding.inputs:
            field, places = samples.inputs[encoder.name], encoder.places()
            values, flags = values_of(field), np.column_stack([is_kept[name] for name in places])
            if len(places) > 1:
                flags = flags.repeat([len(range(values.shape[-1])[place]) for place in places.values()], 1)
            if isinstance(field, Ragged):
                flags = flags.repeat(field.lengths, 0)
            flags = (
                flags[:, 0] if values.ndim == 1 else np.expand_dims(flags, tuple(range(1, values.ndim - 1)))
            )
            mixed = np.where(flags, values, self.background.replace(encoder, field, row))
            inputs[encoder.name] = Ragged(mixed, field.lengths) if isinstance(field, Ragged) else mixed
        return inputs

    def tabulate(self, explanation: Explanation) -> pl.DataFrame:
        """Make the table that users get. It names each sample's class if that is not the same for all."""
        names = [] if explanation.rows.ids is None else [explanation.rows.ids]
        if self.aspect is None:
            names.append(pl.Series("class", self.evaluator.aspects).gather(explanation.aspects))
        whys = {f"why_{name}": each for name, each in zip(self.columns, explanation.whys.T, strict=True)}
        in_file_order = {
            key: whys[key] for name in self.model.encoding.types if (key := f"why_{name}") in whys
        }
        table = pl.DataFrame(
            {"prediction": explanation.predictions, "base": explanation.bases, **in_file_order, **whys}
        )
        return prepend_columns(table, names)


def _count_background_rows(encoding: Encoding) -> int:
    """Choose the size of the background. Inputs such as images are slow to predict, and have only one blank."""
    are_cells = [isinstance(each, HoldsCells) for each in encoding.inputs]
    if not any(are_cells):
        return 1
    columns = len(encoding.input_fields) if all(are_cells) else math.inf
    return next(rows for most, rows in BACKGROUND_ROWS.items() if columns <= most)


def measure_aspects(
    make_predictor: Callable[[Split], Predictor], evaluator: AnswersOnce[Task], samples: Samples
) -> tuple[Array, Array]:
    """Predict one target for samples whose inputs were changed. Give the predictions, and `(samples, aspects)`."""
    name, source = evaluator.name, evaluator.task.target.source
    members = [replace(each, targets={}) for each in samples.members]
    samples = replace(samples, targets={name: samples.inputs[source]} if source else {}, members=members)
    predictor = make_predictor(Split.whole(samples))
    values = np.concatenate([predictor.values(chunk, name) for chunk in predictor.chunks()])
    return values, evaluator.measure(values, predictor.actual(samples, name) if source else None)


def count_copies(samples: Samples) -> int:
    """Count how many changed copies of the samples fit in memory at once."""
    return max(VALUES_AT_ONCE // max(sum(values_of(each).size for each in samples.inputs.values()), 1), 1)


def _close_gap(whys: Array, totals: Array) -> Array:
    """Spread float32's rounding error over each sample's parts, by their size, so that they add up to its total."""
    sizes = np.abs(whys)
    closed: Array = whys + sizes * ((totals - whys.sum(1)) / np.where(sizes.any(1), sizes.sum(1), 1))[:, None]
    return closed


def _choose_target(model: "Model", target: str | None) -> AnswersOnce[Task]:
    evaluators = model.evaluators
    if target is None and len(evaluators) > 1:
        problem = f"the model has several targets, {listing(evaluators)}"
        raise InputError(problem, fix="name one with --target, or with `target=`")
    name = next(iter(evaluators)) if target is None else target
    if name not in evaluators:
        raise InputError(f"`{name}` is not a target", fix=suggestion(name, evaluators))
    if model.encoding.sampler != ROWS or name not in (able := select_single_answers(evaluators.values())):
        task = evaluators[name].task
        what = "has an answer for each step" if task.target.timeline else f"is {task.noun}"
        raise InputError(
            f"`{name}` {what}, and an explanation needs one answer for each row",
            fix="see the column importance and the worst mistakes in `stackfit evaluate --report`",
        )
    return able[name]


def _find_aspect(evaluator: AnswersOnce[Task], name: str) -> int:
    aspects = list(evaluator.aspects)
    if not aspects:
        raise InputError(
            f"`{evaluator.name}` is {evaluator.task.noun}, and has no classes", fix="leave out the class"
        )
    if name not in aspects:
        raise InputError(f"`{evaluator.name}` has no class `{name}`", fix=suggestion(name, aspects))
    return aspects.index(name)
