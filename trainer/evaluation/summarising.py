"""Making the summary that a checkpoint keeps, from the training rows and the predictions for held-out rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import polars as pl

from layers.errors import InputError
from trainer.data.rows import Split
from trainer.dataset.encoding import Encoding
from trainer.dataset.loading import Dataset
from trainer.dataset.sampler import ROWS
from trainer.dataset.summary import (
    Summary,
    draw_for_summary,
    join_measures,
    summarise_inputs,
    summarise_measure,
)
from trainer.inference.predictor import Chunk, Predictor
from trainer.inputs.measures import Measure
from trainer.scores.metrics import Scores
from trainer.tasks.evaluator_abilities import select_single_answers

if TYPE_CHECKING:
    from trainer.inference.model import Model

DIGITS = 5
"""The significant digits of a prediction that count. Later ones may differ between machines and batches."""


def summarise(
    encoding: Encoding, training: Split, held_out: Iterable[Predictor], scores: Mapping[str, Scores]
) -> Summary:
    """Make a model's summary. `held_out` are predictors of rows that they did not learn from."""
    if encoding.sampler != ROWS:
        return Summary(scores=dict(scores))
    chunks = (
        measure_predictions(predictor, chunk)
        for predictor in held_out
        if select_single_answers(predictor.evaluators.values())
        for chunk in predictor.chunks()
    )
    predictions = list(map(summarise_measure, join_measures(chunks)))
    return summarise_inputs(encoding, training).model_copy(
        update={"predictions": predictions, "scores": dict(scores)}
    )


def choose_reference_rows(dataset: Dataset) -> Split:
    """Choose the rows whose predictions a summary keeps: validation rows, or training rows if there are none."""
    split = dataset.splits.get("validation", dataset.splits["train"])
    return draw_for_summary(split) if dataset.encoding.sampler == ROWS else split


def measure_predictions(predictor: Predictor, chunk: Chunk) -> Iterator[Measure]:
    """Sum up each sample's prediction for each target that has one answer: by its main number, or else its label."""
    for name, evaluator in select_single_answers(predictor.evaluators.values()).items():
        values = predictor.values(chunk, name)
        if (aspect := evaluator.main_aspect) is None:
            yield Measure(
                name, pl.Series(evaluator.aspects).gather(evaluator.choose_aspects(values)), "likeliest"
            )
        else:
            actual = predictor.actual(chunk.samples, name) if evaluator.task.target.source else None
            numbers = pl.Series(evaluator.measure(values, actual)[:, aspect], nan_to_null=True)
            yield Measure(name, numbers.round_sig_figs(DIGITS), evaluator.describe_aspect(aspect))


def recover_summary(model: "Model") -> Summary:
    """Make the summary of a checkpoint that has none, from its run's training file."""
    try:
        dataset = model.reload_dataset()
    except InputError as error:
        problem = (
            f"this checkpoint has no summary, and so needs its training data: {error.mistakes[0].problem}"
        )
        raise InputError(problem, fix="put the training file back as it was, or train again") from None
    held_out = [model.predictor(choose_reference_rows(dataset))]
    return summarise(model.encoding, dataset.splits["train"], held_out, {})
