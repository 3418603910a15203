"""Choosing thresholds and the width of prediction intervals, from predictions for held-out rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from layers.runtime.network import Network
from layers.tasks.base import Task
from trainer.data.rows import Array, Split
from trainer.evaluation.scoring import collect_predictions, get_sample_weights
from trainer.inference.predictor import Predictor
from trainer.scores.metrics import Predictions
from trainer.tasks.base import Evaluator
from trainer.tasks.evaluator_abilities import TunesStatistics, WeightedBatches, list_tuned_statistics
from trainer.tasks.merging import align_labels, place_labels

Tuned = Mapping[str, Mapping[str, float | list[float]]]
"""The values of tuned statistics, as `train.tuned` holds them: by target, then by statistic."""


def tune(network: Network, split: Split, given: Tuned, *, is_held_out: bool = True) -> None:
    """Choose each target's thresholds or interval widths from its predictions for a split, and store them in the
    network.

    A target in `given` gets the given values instead.
    """
    predictor = Predictor(network, split)
    for name, evaluator in predictor.evaluators.items():
        head = predictor.outputs[name].node.name
        if name in given:
            network.load_weights(head, **{key: np.array(values) for key, values in given[name].items()})
        elif isinstance(evaluator, TunesStatistics) and _needs_tuning(evaluator, is_held_out=is_held_out):
            network.load_weights(head, **evaluator.tune(predict_for_tuning(predictor, name)))


def _needs_tuning(evaluator: TunesStatistics[Task], *, is_held_out: bool) -> bool:
    return bool(evaluator.tuned_statistics) and (is_held_out or evaluator.tunes_on_training_rows)


def tune_out_of_fold(evaluator: Evaluator[Task], folds: Iterator[tuple[Network, Split]]) -> dict[str, Array]:
    """Choose one target's thresholds or interval widths from out-of-fold predictions.

    `folds` yields each fold's network with the rows that it held out. `evaluator` must not be tuned yet.
    """

    def predict_fold(network: Network, split: Split) -> WeightedBatches:
        forget_tuning(network, Predictor(network, split), evaluator.name)
        own, wanted = split.samples.labels[evaluator.name], evaluator.task.target.labels
        for batch, weights in predict_for_tuning(Predictor(network, split), evaluator.name):
            yield _relabel(batch, own, wanted) if wanted else batch, weights

    assert isinstance(evaluator, TunesStatistics)
    return evaluator.tune(chain.from_iterable(predict_fold(*fold) for fold in folds))


def predict_for_tuning(predictor: Predictor, target: str) -> WeightedBatches:
    """Predict without revising by precedents, since a revision starts from the statistics that are being tuned."""
    for chunk in predictor.chunks():
        unrevised = replace(chunk, samples=replace(chunk.samples, precedents=None))
        yield collect_predictions(unrevised, target, predictor), get_sample_weights(chunk.samples)


def forget_tuning(network: Network, predictor: Predictor, target: str) -> None:
    """Put the tuned statistics of one target's head back to their starting values."""
    evaluator = predictor.evaluators[target]
    starts = evaluator.task.statistics()
    untuned = {
        name: np.full(starts[name].shape, starts[name].init) for name in list_tuned_statistics(evaluator)
    }
    network.load_weights(predictor.outputs[target].node.name, **untuned)


def _relabel(batch: Predictions, own: Sequence[str], wanted: Sequence[str]) -> Predictions:
    """Put a batch's values and truth in the order of `wanted`, since a fold may have trained without a rare label."""
    values = align_labels(batch.values, own[: batch.values.shape[1]], wanted)
    if batch.actual.ndim > 1:
        return replace(batch, values=values, actual=align_labels(batch.actual, own, wanted))
    return replace(batch, values=values, actual=np.array(place_labels(wanted, own))[batch.actual])
