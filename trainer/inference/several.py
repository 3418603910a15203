"""Averaging models that the user names together. Each reads the data with its own settings."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from layers.errors import InputError
from layers.options import DEFINES_PROBLEM
from layers.tasks.base import DecodedTask
from trainer.data.rows import Rows, Split
from trainer.inference.averaging import AveragingPredictor, make_mismatch_error
from trainer.inference.predictor import Predictor
from trainer.tasks.merging import merge_evaluators

if TYPE_CHECKING:
    from trainer.inference.model import Model


def order_for_averaging(models: Sequence["Model"]) -> list["Model"]:
    """Check that the models can be averaged, and sort them by their weights, so that the given order does not matter.

    A model with `data.id` comes first, since the first model names the samples.
    """
    if len(models) == 1:
        return list(models)
    if any(isinstance(each.task, DecodedTask) for model in models for each in model.evaluators.values()):
        raise InputError("models that write sequences cannot be averaged", fix="name one model")
    outlines = [_outline_targets(model) for model in models]
    if any(each != outlines[0] for each in outlines) or any(
        target.source for target in models[0].network.graph.targets.values()
    ):
        fix = "average models with the same targets, labels and kind of head; reconstructions cannot be averaged"
        raise InputError("the models do not predict the same thing", fix=fix)
    return sorted(models, key=lambda model: (model.config.data.id is None, _digest_weights(model)))


def _outline_targets(model: "Model") -> object:
    """What must be equal in models that are averaged: each target's task, labels, width and defining loss options."""
    tasks = {name: each.task for name, each in model.evaluators.items()}
    return {
        name: (task.name, task.target, task.width, task.loss.marked(DEFINES_PROBLEM))
        for name, task in tasks.items()
    }


def _digest_weights(model: "Model") -> bytes:
    digest = hashlib.sha256()
    for tensors in model.checkpoint.weights.values():
        for tensor in tensors.values():
            digest.update(tensor.double().numpy().tobytes())
    return digest.digest()


def read_in_step(readings: Sequence[Iterator[Rows]]) -> Iterator[list[Rows]]:
    """Yield the same run of samples from each model's reading of a source, whose chunks may end at other places."""
    waiting = [next(each, None) for each in readings]
    while chunks := [each for each in waiting if each is not None]:
        if len(chunks) < len(waiting) or not all(_has_layout_of(each, chunks[0]) for each in chunks[1:]):
            raise make_mismatch_error()
        count = min(map(len, chunks))
        yield [each.slice(0, count) for each in chunks]
        waiting = [
            rows.slice(count, len(rows)) if count < len(rows) else next(reading, None)
            for rows, reading in zip(chunks, readings, strict=True)
        ]


def _has_layout_of(rows: Rows, first: Rows) -> bool:
    return first.layout is None or (
        rows.layout is not None and rows.layout.places.equals(first.layout.places)
    )


def average_equally(split: Split, predictors: Sequence[Predictor], *, has_given_threshold: bool) -> Predictor:
    """Make a predictor of the plain mean, whose decision rules stand for all the models. `split` is the first one's."""
    first, *others = predictors
    evaluators = {
        name: merge_evaluators(
            own, [each.evaluators[name] for each in others], has_given_threshold=has_given_threshold
        )
        for name, own in first.evaluators.items()
    }
    return AveragingPredictor(split, predictors, [1] * len(predictors), evaluators)
