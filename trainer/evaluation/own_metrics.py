"""`train.metrics`: the user's own scores, beside the built-in ones.

An object with `update` and `compute`, as in torchmetrics, gets tensors of predictions and targets, batch by batch.
A function of scikit-learn's, or one whose first parameter is `y_true`, gets arrays. Any other gets the tensors, whole.
"""

import copy
import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch

from layers.errors import InputError, filed_under
from layers.tasks.base import Task
from trainer.config.run import OwnMetric, TrainConfig
from trainer.data.rows import Array, Indices
from trainer.scores.metrics import Metric, Predictions, as_rows
from trainer.tasks.base import Evaluator

PROBABILITY_PARAMETERS = {"y_score", "y_proba", "y_prob"}
QUANTILES = "quantiles"
"""The parameter by which a user's function asks for all of a prediction's quantiles, besides the median."""


class OwnScore:
    """One entry of `train.metrics`: the user's code, and the form in which that code takes predictions."""

    def __init__(self, name: str, config: OwnMetric) -> None:
        self.name = name
        self.targets = config.targets
        self.code = config.callable(f"train.metrics.{name}")
        self.parameters = list(config.parameters() or ()) if config.is_function() else []
        self.is_scikit = self.parameters[:1] == ["y_true"] or config.target.startswith("sklearn.")
        is_log_loss = config.target == "sklearn.metrics.log_loss"  # its probabilities were `y_pred` up to 1.7
        takes_probabilities = is_log_loss or not PROBABILITY_PARAMETERS.isdisjoint(self.parameters)
        self.takes_answers = self.is_scikit and not takes_probabilities
        is_binary = (
            type(self.code).__name__.startswith("Binary")
            or config.short_name.startswith("binary_")
            or config.arguments.get("task") == "binary"
        )
        self.takes_one_probability = self.is_scikit or is_binary
        """Whether, for two classes, the metric gets only the probability of the second class."""

    def make_metric(self, evaluator: Evaluator[Task]) -> Metric:
        metric = (_Streamed if hasattr(self.code, "update") else _AllAtOnce)(self, evaluator)
        vars(metric)["name"] = self.name
        return metric


def load_own_metrics(train: TrainConfig) -> list[OwnScore]:
    scores = []
    for name, config in train.metrics.items():
        with filed_under("train", "metrics", name):
            scores.append(OwnScore(name, config))
    return scores


class _Arguments(NamedTuple):
    """The arrays passed to a user's metric, with a row for each scored item, such as a sample or a step."""

    predicted: Array
    actual: Array
    owners: Indices
    quantiles: Array
    """The predicted quantiles, `(rows, levels)`. There are no levels unless the metric asks for quantiles."""


class _UsersMetric(Metric):
    """A metric that the user's code computes. It has no confidence interval, since resampling it would be too slow."""

    def __init__(self, score: OwnScore, evaluator: Evaluator[Task]) -> None:
        self.score = score
        self.evaluator = evaluator
        self.seen = 0
        self.is_empty = True

    @abstractmethod
    def add(self, arguments: _Arguments) -> None: ...

    @abstractmethod
    def compute_value(self, weights: Array) -> Any: ...

    def update(self, batch: Predictions) -> None:
        for part in self.evaluator.observations(batch):
            are_classes = part.actual.dtype.kind in "biu"
            arguments = self._arrange_classes(part) if are_classes else self._arrange_values(part)
            if len(arguments.actual):
                self.add(arguments._replace(owners=arguments.owners + self.seen))
                self.is_empty = False
        self.seen += batch.samples

    def _arrange_values(self, batch: Predictions) -> _Arguments:
        """Prepare a batch of numbers or of texts for the user's metric."""
        quantiles = as_rows(batch.values)
        if QUANTILES not in self.score.parameters:
            quantiles = quantiles[:, :0]
        return _Arguments(batch.answers, batch.actual, batch.owners, quantiles)

    def _arrange_classes(self, batch: Predictions) -> _Arguments:
        """Prepare a classification batch for the user's metric, as predicted classes or labels, or as probabilities.

        A label that was not in the training data has no probability, so it is left out for a metric of probabilities.
        """
        predicted, actual, owners = batch.answers, batch.actual, batch.owners
        if not self.score.takes_answers:
            predicted, classes = batch.values, batch.values.shape[1]
            if actual.ndim == 2:
                actual = actual[:, :classes]
            else:
                predicted, actual, owners = (each[actual < classes] for each in (predicted, actual, owners))
                if classes == 2 and self.score.takes_one_probability:
                    predicted = predicted[:, 1]
        return _Arguments(predicted, actual, owners, np.empty((len(actual), 0)))

    def compute(self, weights: Array) -> Array:
        if weights.shape[1] > 1 or self.is_empty:
            return np.full(weights.shape[1], math.nan)
        value = self.compute_value(weights[:, 0])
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
    """A user's metric with `update` and `compute`, as in torchmetrics, which is fed batch by batch."""

    def __init__(self, score: OwnScore, evaluator: Evaluator[Task]) -> None:
        super().__init__(score, evaluator)
        self.state = copy.deepcopy(score.code)
        if hasattr(self.state, "sync_on_compute"):  # every process scores every row already
            self.state.sync_on_compute = self.state._to_sync = False

    def add(self, arguments: _Arguments) -> None:
        predicted, actual = _as_tensor(arguments.predicted), _as_tensor(arguments.actual)
        if type(self.state).__module__.startswith("torchmetrics.segmentation."):
            predicted, actual = self._as_images(predicted, actual)
        self.state.update(predicted, actual)

    def _as_images(
        self, probabilities: torch.Tensor, actual: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Reshape one image's flat list of pixels into an image one pixel wide, for a segmentation metric.

        The classes are indices or one-hot, as the metric's `input_format` asks.
        """
        if hasattr(self.state, "distance_metric"):
            problem = f"`train.metrics.{self.name}` measures distances, and a metric gets pixels without their places"
            raise InputError(problem, fix="apply it to the masks that `stackfit predict` writes")
        chosen, true = (each[None, :, None] for each in (probabilities.argmax(1), actual))
        classes, form = torch.arange(probabilities.shape[1]).view(1, -1, 1, 1), self.state.input_format
        return (
            chosen if form == "index" else (chosen == classes).long(),
            (true == classes).long() if form == "one-hot" else true,
        )

    def compute_value(self, weights: Array) -> Any:
        self.require_unweighted(weights)
        return self.state.compute()


class _AllAtOnce(_UsersMetric):
    """A user's function, which is called once with the predictions for the whole split."""

    def __init__(self, score: OwnScore, evaluator: Evaluator[Task]) -> None:
        super().__init__(score, evaluator)
        self._kept: list[_Arguments] = []

    def add(self, arguments: _Arguments) -> None:
        self._kept.append(arguments)

    def compute_value(self, weights: Array) -> Any:
        predicted, actual, owners, quantiles = map(np.concatenate, zip(*self._kept, strict=True))
        named = {QUANTILES: quantiles} if quantiles.size else {}
        if "sample_weight" in self.score.parameters:
            named["sample_weight"] = weights[owners]
        else:
            self.require_unweighted(weights)
        if self.score.is_scikit:
            return self.score.code(actual, predicted, **named)
        tensors = {name: _as_tensor(values) for name, values in named.items()}
        return self.score.code(_as_tensor(predicted), _as_tensor(actual), **tensors)


def _as_tensor(values: Array) -> Any:
    """Copy an array into what torch's metrics expect: a tensor, with integers as int64, or a list of texts."""
    if values.dtype == object:
        return values.tolist()
    return torch.from_numpy(np.array(values, np.int64 if values.dtype.kind in "biu" else None, order="C"))
