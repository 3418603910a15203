"""`train.metrics`: the user's own scores, beside the built-in ones.

An object with `update` and `compute`, as in torchmetrics, gets tensors of predictions and targets, batch by batch.
A function whose first parameter is `y_true`, as in scikit-learn, gets arrays. Any other gets the tensors, whole.
"""

import copy
import math
from abc import abstractmethod
from typing import Any

import numpy as np
import torch

from layers.errors import InputError, filed_under
from trainer.config.run import OwnMetric, TrainConfig
from trainer.data.rows import Array
from trainer.scores.metrics import Metric, Predictions

PROBABILITY_PARAMETERS = {"y_score", "y_proba", "y_prob"}


class OwnScore:
    """One entry of `train.metrics`, with its code found."""

    def __init__(self, name: str, config: OwnMetric) -> None:
        self.name = name
        self.targets = config.targets
        self.code = config.callable(f"train.metrics.{name}")
        self.parameters = list(config.parameters() or ()) if config.is_function() else []

    def fresh(self) -> Metric:
        metric = _Streamed(self) if hasattr(self.code, "update") else _AllAtOnce(self)
        vars(metric)["name"] = self.name
        return metric


def own_metrics(train: TrainConfig) -> list[OwnScore]:
    scores = []
    for name, config in train.metrics.items():
        with filed_under("train", "metrics", name):
            scores.append(OwnScore(name, config))
    return scores


class _UsersMetric(Metric):
    """It cannot be computed for a thousand resamples, so it has no interval."""

    def __init__(self, score: OwnScore) -> None:
        self.score = score

    @abstractmethod
    def value(self, weights: Array) -> Any: ...

    def compute(self, weights: Array) -> Array:
        if weights.shape[1] > 1:
            return np.full(weights.shape[1], math.nan)
        value = self.value(weights[:, 0])
        try:
            return np.array([float(value)])
        except (TypeError, ValueError, RuntimeError):
            problem = f"`train.metrics.{self.name}` gave {value!r:.60}"
            raise InputError(problem, fix="let it give one number, such as a mean over the classes") from None

    def require_unweighted(self, weights: Array) -> None:
        if np.ptp(weights) > 0:
            problem = f"the rows have weights, which `train.metrics.{self.name}` would pass over"
            raise InputError(problem, fix="use a function that takes `sample_weight`")


class _Streamed(_UsersMetric):
    def __init__(self, score: OwnScore) -> None:
        super().__init__(score)
        self.state = copy.deepcopy(score.code)
        if hasattr(self.state, "sync_on_compute"):  # every process scores every row already
            self.state.sync_on_compute = self.state._to_sync = False

    def update(self, batch: Predictions) -> None:
        values = batch.values
        if type(self.state).__name__.startswith("Binary") and _has_two_classes(batch.values, batch.actual):
            values = values[:, 1]
        self.state.update(*_as_tensors(*_known(values, batch.actual, batch.values.shape[1:])))

    def value(self, weights: Array) -> Any:
        self.require_unweighted(weights)
        return self.state.compute()


class _AllAtOnce(_UsersMetric):
    def __init__(self, score: OwnScore) -> None:
        super().__init__(score)
        self.is_scikit = score.parameters[:1] == ["y_true"]
        self.takes_answers = self.is_scikit and PROBABILITY_PARAMETERS.isdisjoint(score.parameters)
        self._kept: list[tuple[Array, Array, Array]] = []
        self._seen = 0

    def update(self, batch: Predictions) -> None:
        self._kept.append(
            (batch.answers if self.takes_answers else batch.values, batch.actual, batch.owners + self._seen)
        )
        self._seen += batch.samples

    def value(self, weights: Array) -> Any:
        values, actual, owners = map(np.concatenate, zip(*self._kept, strict=True))
        weighting = {"sample_weight": weights[owners]} if "sample_weight" in self.score.parameters else {}
        if not weighting:
            self.require_unweighted(weights)
        if self.is_scikit:
            return self.score.code(
                actual, values[:, 1] if _has_two_classes(values, actual) else values, **weighting
            )
        return self.score.code(*_as_tensors(*_known(values, actual, values.shape[1:])), **weighting)


def _has_two_classes(values: Array, actual: Array) -> bool:
    return values.shape[1:] == (2,) and actual.ndim == 1 and actual.dtype.kind in "iu"


def _known(values: Array, actual: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Without the labels that training never saw, for which torch's metrics have no place."""
    if shape and actual.dtype.kind in "iu":
        return values[actual < shape[0]], actual[actual < shape[0]]
    return values, actual[:, : shape[0]] if actual.ndim == 2 else actual


def _as_tensors(values: Array, actual: Array) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(values), torch.tensor(
        actual.astype(np.int64) if actual.dtype.kind in "biu" else actual
    )
