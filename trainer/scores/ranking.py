"""Ranking metrics such as ROC AUC: how well a class's probability ranks its samples above the others.

They cannot be computed from running sums, so they store the probabilities. If those are too many, they store each
sample's probability for its true class, and the other probabilities only for evenly spaced samples.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from layers.errors import InputError
from trainer.data.rows import Array, Indices, Split, values_of
from trainer.scores.metrics import Metric, Predictions, average_defined

KEPT_VALUES = 8_000_000
"""A ranking metric stores every probability if the number of samples times classes is at most this."""
KEPT_PER_SAMPLE = 128
"""A ranking metric also keeps all probabilities if there are at most this many for each sample."""
ROUNDING = 2e-6
"""Probabilities within this distance in log odds count as tied, since a row's place in a batch shifts them so far."""


class Ranking(NamedTuple):
    """The samples that have one class and those that lack it, each in rising order of their probability for the
    class."""

    label: int
    positives: Indices
    positive_scores: Array
    negatives: Indices
    negative_scores: Array

    def sum_weights_by_level(
        self, weights: Array, tolerance: float = 0.0
    ) -> tuple[Array, Array, Array, Array]:
        """Sum the samples' weights at each distinct score of a positive, with a column for each weighting.

        The four results are the weight of the positives at each score, of the negatives below it, of the negatives
        up to and including it, and of all the negatives.
        """
        from scipy.sparse import csr_array

        scores = self.positive_scores
        starts = np.flatnonzero(np.diff(scores, prepend=-1) > tolerance * scores * (1 - scores))
        levels = scores[starts]
        left = np.searchsorted(self.negative_scores, levels, "left")
        right = np.searchsorted(self.negative_scores, levels, "right")
        # A row for each run of negatives: those below the first level, those at it, those below the second...
        cuts = np.concatenate([[0], np.column_stack([left, right]).ravel(), [len(self.negatives)]])
        runs = csr_array((np.ones(len(self.negatives)), self.negatives, cuts), (len(cuts) - 1, len(weights)))
        reached = np.cumsum(runs @ weights, 0)
        below, up_to = reached[:-1:2], reached[1::2]
        return np.add.reduceat(weights[self.positives], starts), below, up_to, reached[-1]


class RankingMetric(Metric):
    """A metric of how well each class's probability ranks the samples, averaged over classes.

    Only the classes in `among` that have both positive and negative samples count. The target must have one value for
    each sample, and not one for each step.
    """

    def __init__(self, classes: int, samples: int, among: Sequence[int] | None = None) -> None:
        self.among = list(range(classes) if among is None else among)
        self.classes = classes
        limit = max(KEPT_VALUES, KEPT_PER_SAMPLE * samples)
        self.spacing = max(math.ceil(samples * len(self.among) / limit), 1)
        self._seen = 0
        self._own: list[tuple[Indices, Indices, Array]] = []
        self._kept: list[Array] = []

    def check(self, split: Split, target: str) -> None:
        actual = values_of(split.target(target))
        counts = np.bincount(actual, minlength=self.classes) if actual.ndim == 1 else actual.sum(0)
        if not ((counts > 0) & (counts < len(actual)))[self.among].any():
            raise InputError("they have no class both present and absent", fix="give them more classes")

    def update(self, batch: Predictions) -> None:
        classes = batch.values.shape[1]
        if batch.actual.ndim == 1:
            rows = np.flatnonzero(batch.actual < classes)
            labels = batch.actual[rows]
        else:
            rows, labels = np.nonzero(batch.actual[:, :classes])
        self._own.append((rows + self._seen, labels, batch.values[rows, labels]))
        self._kept.append(batch.values[-self._seen % self.spacing :: self.spacing, self.among])
        self._seen += batch.samples

    @cached_property
    def _by_class(self) -> tuple[Indices, Array, Indices, Array]:
        """Four arrays: the positive samples, sorted by class and then by score; their scores; the index at which
        each class starts; and the kept probabilities of evenly spaced samples."""
        rows, labels, scores = map(np.concatenate, zip(*self._own, strict=True))
        order, kept = np.lexsort((scores, labels)), np.concatenate(self._kept)
        self._kept.clear()
        return rows[order], scores[order], np.searchsorted(labels[order], np.arange(self.classes + 1)), kept

    def rank_by_class(self) -> Iterator[Ranking]:
        """Rank the samples for each class that some samples have and some lack."""
        rows, scores, starts, kept = self._by_class
        for column, label in enumerate(self.among):
            own = slice(starts[label], starts[label + 1])
            if own.start == own.stop:
                continue
            is_negative = np.ones(len(kept), bool)
            is_negative[rows[own][rows[own] % self.spacing == 0] // self.spacing] = False
            order = np.argsort(kept[:, column])
            if len(others := order[is_negative[order]]):
                yield Ranking(label, rows[own], scores[own], others * self.spacing, kept[others, column])

    @abstractmethod
    def score_class(self, ranking: Ranking, weights: Array) -> Array:
        """Compute the metric of one class for each column of `weights`, `(samples, weightings)`."""

    def compute(self, weights: Array) -> Array:
        values = [self.score_class(ranking, weights) for ranking in self.rank_by_class()]
        return average_defined(np.reshape(values, (-1, weights.shape[1])))


class AreaUnderRoc(RankingMetric, name="auc", higher_is_better=True):
    """The area under the ROC curve: the chance that a positive outranks a negative, with ties counting half."""

    def score_class(self, ranking: Ranking, weights: Array) -> Array:
        positives, below, up_to, negatives = ranking.sum_weights_by_level(weights)
        area: Array = (positives * (below + up_to)).sum(0) / (2 * positives.sum(0) * negatives)
        return area


class AveragePrecision(RankingMetric, name="average_precision", higher_is_better=True):
    """The mean of the precision at each positive sample.

    It is undefined if not all probabilities can be kept, since leaving out negatives would flatter it.
    """

    def check(self, split: Split, target: str) -> None:
        super().check(split, target)
        if self.spacing > 1:
            problem = f"it would have to keep {len(split):,} x {len(self.among):,} probabilities"
            raise InputError(problem, fix=f"hold out at most {KEPT_VALUES // len(self.among):,} rows")

    def update(self, batch: Predictions) -> None:
        if self.spacing == 1:
            super().update(batch)

    def rank_by_class(self) -> Iterator[Ranking]:
        return super().rank_by_class() if self.spacing == 1 else iter(())

    def score_class(self, ranking: Ranking, weights: Array) -> Array:
        positives, below, _, negatives = ranking.sum_weights_by_level(weights, ROUNDING)
        found = positives[::-1].cumsum(0)[::-1]
        precision = np.nan_to_num(found / (found + negatives - below))
        average: Array = (positives * precision).sum(0) / positives.sum(0)
        return average
