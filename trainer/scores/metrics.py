"""The base classes of metrics. A metric takes predictions batch by batch, and is then computed for any weights.

It keeps a few numbers for each sample, never the network's outputs. The weights are given at the end, as a matrix with
a column for each set of weights (a weighting). So row weights and bootstrap resamples use the same code.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from trainer.data.rows import Array, Indices, Split

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Scores = dict[str, dict[str, float]]
"""The values of metrics: by target, then by metric."""
Terms: TypeAlias = "Array | csr_array"

METRICS: dict[str, type["Metric"]] = {}
"""The metric classes that have been declared so far, by name."""


@dataclass(frozen=True)
class Predictions:
    """One batch of a target's predictions, beside the truth.

    An entry is a sample, or one filled step of a sample if the target has a value for each.
    """

    values: Array
    """For each entry, all that the task predicts, such as a probability for each class."""
    answers: Array
    """For each entry, the one answer that follows from its values, in the form of `actual`."""
    actual: Array
    owners: Indices
    """For each entry, the index in the batch of the sample that it belongs to."""
    samples: int
    losses: Array
    """Each entry's loss and its weight in the mean loss, as `(entries, 2)`. NaN where no loss was computed."""
    context: Mapping[str, Array] = field(default_factory=dict)
    """Further arrays with a row for each sample, such as a forecast's baseline, by name."""

    def split_into_numbers(self) -> "Predictions":
        """Flatten vector predictions so that each number is an entry. Those with a NaN truth or answer are dropped."""
        is_counted = ~np.isnan(self.actual + self.answers)
        owners = self.owners[np.nonzero(is_counted)[0]]
        values, answers, actual = (each[is_counted] for each in (self.values, self.answers, self.actual))
        return Predictions(values, answers, actual, owners, self.samples, np.full((len(owners), 2), np.nan))

    def sum_by_sample(self, terms: Terms) -> Terms:
        """Turn terms with a row for each entry into a row for each sample, by summing each sample's entries."""
        if np.array_equal(self.owners, np.arange(self.samples)):
            return terms
        return one_hot(self.owners, self.samples).T @ terms


class Metric(ABC):
    """A score that takes in batches of predictions. Passing `name=` to a subclass declares the metric.

    `higher_is_better=None` means that neither more nor less is better, as for the coverage of an interval.
    """

    name: ClassVar[str]
    higher_is_better: ClassVar[bool | None]
    remedy: ClassVar[str] = ""
    """Advice for a user who asks for this metric on a target that does not offer it."""

    def __init_subclass__(
        cls, name: str | None = None, higher_is_better: bool | None = None, **kwargs: Any
    ) -> None:
        super().__init_subclass__(**kwargs)
        if name is not None:
            cls.name, cls.higher_is_better = name, higher_is_better
            METRICS[name] = cls

    def definition(self) -> dict[str, object]:
        """Give the settings that the metric's value depends on, keyed by what a message calls them.

        Two models' values can be compared only if these settings are equal.
        """
        return {}

    def check(self, split: Split, target: str) -> None:  # noqa: B027 (most are always defined)
        """Raise `InputError` if no predictions could give the metric a value on a split's rows.

        The error's problem calls the rows "they", as in "they hold no span".
        """

    @abstractmethod
    def update(self, batch: Predictions) -> None:
        """Take in the next batch of predictions."""

    @abstractmethod
    def compute(self, weights: Array) -> Array:
        """Compute the metric for each column of `weights`, `(samples, weightings)`, with NaN where it is undefined."""


class SumMetric(Metric):
    """A metric that is a formula of weighted sums."""

    def __init__(self) -> None:
        self._terms: list[Terms] = []

    @abstractmethod
    def terms(self, batch: Predictions) -> Terms:
        """Give the numbers that each entry adds to the sums, as a dense or sparse `(entries, terms)`."""

    def formula(self, sums: Array) -> Array:
        """Compute the metric from the sums, `(terms, weightings)`. By default it is the first sum over the second."""
        ratio: Array = sums[0] / sums[1]
        return ratio

    def update(self, batch: Predictions) -> None:
        self._terms.append(batch.sum_by_sample(self.terms(batch)))

    def compute_sums(self, weights: Array) -> Array:
        """Sum the terms of all samples under each weighting, from `(samples, weightings)` to `(terms, weightings)`."""
        ends = np.cumsum([terms.shape[0] for terms in self._terms])
        parts = zip(self._terms, np.split(weights, ends[:-1]), strict=True)
        return np.asarray(sum(terms.T @ part for terms, part in parts))

    def compute(self, weights: Array) -> Array:
        return self.formula(self.compute_sums(weights))


class MeanMetric(SumMetric):
    """A metric that is the weighted mean of some values of each entry, leaving out NaN."""

    @abstractmethod
    def values(self, batch: Predictions) -> Array:
        """Give the values to average, as `(entries,)`, or with further axes if an entry has several."""

    def terms(self, batch: Predictions) -> Terms:
        values = as_rows(self.values(batch).astype(float, copy=False))
        return np.column_stack([np.nansum(values, 1), np.count_nonzero(~np.isnan(values), axis=1)])


class MeanLoss(SumMetric, name="loss", higher_is_better=False):
    def terms(self, batch: Predictions) -> Terms:
        return batch.losses


def as_rows(values: Array) -> Array:
    """Flatten all axes but the first, so that each entry's values form one row."""
    return values.reshape(len(values), int(np.prod(values.shape[1:])))


def one_hot(codes: Array, size: int) -> "csr_array":
    from scipy.sparse import csr_array  # only now, since `check` and `predict` never compute a metric

    return csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(len(codes), size))


def average_defined(values: Array) -> Array:
    """Take the mean along the first axis, leaving out NaN."""
    mean: Array = np.nansum(values, 0) / np.isfinite(values).sum(0)
    return mean
