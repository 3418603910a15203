"""The mean of several models' predictions, which is the same in any order of the models."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from layers.errors import InputError
from layers.kinds.boundary.spec import scored_layers
from layers.options import DEFINES_PROBLEM
from trainer.data.answer_layout import AnswerLayout
from trainer.data.rows import Array, Split
from trainer.data.tally import Tally
from trainer.inference.predictor import Predictor
from trainer.readers.in_memory import Readable

if TYPE_CHECKING:
    from trainer.inference.model import Model


def order_for_averaging(models: Sequence["Model"]) -> list["Model"]:
    """Check that the models can be averaged, and sort them by their weights, so that the given order does not matter.

    A model with `data.id` comes first, since the first model names the samples.
    """
    if len(models) == 1:
        return list(models)
    outlines = [_outline_targets(model) for model in models]
    if any(each != outlines[0] for each in outlines) or any(
        target.source for target in models[0].network.graph.targets.values()
    ):
        fix = "average models with the same targets, labels and kind of head; reconstructions cannot be averaged"
        raise InputError("the models do not predict the same thing", fix=fix)
    return sorted(models, key=lambda model: (model.config.data.id is None, _digest_weights(model)))


def _outline_targets(model: "Model") -> object:
    """What must be equal in models that are averaged: each target's task, labels, width and defining loss options."""
    tasks = {name: layer.task for name, layer in scored_layers(model.network.graph).items()}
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


class PredictionStream:
    """One model's predictions for a data source, computed on demand. The model reads the data with its own settings."""

    def __init__(self, model: "Model", source: Readable, future: Readable | None) -> None:
        self._chunks = self._predict(model, source, future)
        self._waiting: dict[str, list[Array]] = {name: [] for name in model.network.graph.targets}
        self._layout: AnswerLayout | None = None

    def _predict(
        self, model: "Model", source: Readable, future: Readable | None
    ) -> Iterator[dict[str, Array]]:
        for rows in model.read_inputs(source, future):
            self._layout = rows.layout
            split = Split.whole(model.encoding.encode(rows, Tally(), with_targets=False))
            predictor = Predictor(model.network, split)
            for chunk in predictor.chunks():
                yield {name: predictor.values(chunk, name) for name in predictor.outputs}

    def take(self, target: str, count: int) -> Array:
        """Give the next `count` predictions for `target`. There is one for each sample or sequence step."""
        while not self._waiting[target] or sum(map(len, self._waiting[target])) < count:
            if (chunk := next(self._chunks, None)) is None:
                raise _make_mismatch_error()
            for name, values in chunk.items():
                self._waiting[name].append(values)
        values = np.concatenate(self._waiting[target])
        self._waiting[target] = [values[count:]]
        return values[:count]

    def require_layout(self, layout: AnswerLayout) -> None:
        """Raise `InputError` unless this model's predictions have the same rows as those that `layout` describes."""
        if self._layout is None or not self._layout.places.equals(layout.places):
            raise _make_mismatch_error()


def _make_mismatch_error() -> InputError:
    return InputError("the models cut this data into different samples", fix="average models of one kind")
