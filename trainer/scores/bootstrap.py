"""How much each metric would vary on other rows like these.

A resample is a column of counts: how often each sample was drawn. Every metric is a function of sums
weighted by those counts, so one sparse product serves many resamples and nothing is sorted twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from trainer.data.rows import Array, Indices, Ragged
from trainer.scores.metrics import metric_names
from trainer.scores.outcome import Outcome
from trainer.scores.spans import span_starts

RESAMPLES = 1000
LEVEL = 0.95
COUNTS_HELD = 2_000_000

Interval = tuple[float, float]
Draws = dict[str, Array]
"""Each metric's value on every resample."""


def resamples(samples: int) -> Iterator[Array]:
    """`(samples, some of the resamples)` at a time. They depend on the number of samples alone."""
    random, width = np.random.default_rng(0), max(COUNTS_HELD // samples, 1)
    for start in range(0, RESAMPLES, width):
        drawn = random.integers(samples, size=(min(width, RESAMPLES - start), samples))
        yield np.array([np.bincount(each, minlength=samples) for each in drawn]).T.astype(float, order="C")


def bootstrap(outcomes: Sequence[Outcome]) -> list[Draws]:
    """Outcomes of the same length get the same resamples, so their draws can be subtracted."""
    parts: list[dict[str, list[Array]]] = [defaultdict(list) for _ in outcomes]
    for length in {len(outcome) for outcome in outcomes}:
        scorers = {i: WeightedMetrics(each) for i, each in enumerate(outcomes) if len(each) == length}
        for counts in resamples(length):
            for index, scorer in scorers.items():
                for metric, values in scorer(counts).items():
                    parts[index][metric].append(values)
    return [{metric: np.concatenate(values) for metric, values in each.items()} for each in parts]


def interval(draws: Array) -> Interval | None:
    """The central percentiles, over the resamples on which the metric is defined."""
    defined = draws[np.isfinite(draws)]
    if not len(defined):
        return None
    low, high = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(low), float(high)


class WeightedMetrics:
    """The metrics of `metrics.py` but the loss, for samples that each count some number of times."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.names = metric_names(outcome.target)[1:]
        owners, actual, chosen = outcome.owners, outcome.actual, outcome.chosen
        if outcome.target.labels is None:
            errors, centred = chosen - actual, actual - actual.mean() if len(actual) else actual
            terms = np.ones(len(actual)), errors**2, np.abs(errors), centred, centred**2
            self._moments = np.array([np.bincount(owners, term, len(outcome)) for term in terms])
            return
        classes, is_right = len(outcome.labels), chosen == actual
        self._present = self._counter(actual, owners, classes)
        self._chosen = self._counter(chosen, owners, classes)
        self._hits = self._counter(actual[is_right], owners[is_right], classes)
        if "span_f1" in self.names:
            self._spans = self._span_counter()
        if "auc" in self.names:
            known = range(len(outcome.target.labels))
            is_binary = len(known) == classes == 2
            self._rankings = [self._ranking(label) for label in known[is_binary:] if label in actual]

    def __call__(self, counts: Array) -> Draws:
        with np.errstate(divide="ignore", invalid="ignore"):  # NaN where a metric is not defined
            return self._classes(counts) if self.outcome.target.labels else self._numbers(counts)

    def _numbers(self, counts: Array) -> Draws:
        size, *sums = self._moments @ counts
        squared, absolute, mean, mean_square = (each / size for each in sums)
        variance = mean_square - mean**2
        variance[variance <= 1e-12 * mean_square] = np.nan
        return {"rmse": np.sqrt(squared), "mae": absolute, "r2": 1 - squared / variance}

    def _classes(self, counts: Array) -> Draws:
        present, hits = self._present @ counts, self._hits @ counts  # (classes, resamples)
        found = {
            "accuracy": hits.sum(0) / present.sum(0),
            "f1_macro": _mean_of_defined(2 * hits / (present + self._chosen @ counts)),
        }
        if "span_f1" in self.names:
            shared, predicted, actual = self._spans @ counts
            found["span_f1"] = 2 * shared / (predicted + actual)
        if "auc" in self.names:
            areas = [_area(positives @ counts, negatives @ counts) for positives, negatives in self._rankings]
            found["auc"] = _mean_of_defined(np.reshape(areas, (-1, counts.shape[1])))
        return found

    def _counter(self, groups: Array, samples: Indices, size: int) -> csr_array:
        """How many items of each group each sample has."""
        return csr_array((np.ones(len(groups)), (groups, samples)), shape=(size, len(self.outcome)))

    def _span_counter(self) -> csr_array:
        """Three groups: the spans that are right, those predicted, and the true ones."""
        outcome = self.outcome
        assert isinstance(outcome.truth, Ragged)
        groups = span_starts(outcome.chosen, outcome.truth, outcome.labels)
        starts = np.concatenate(groups)
        return self._counter(np.repeat([0, 1, 2], list(map(len, groups))), outcome.owners[starts], 3)

    def _ranking(self, label: int) -> tuple[csr_array, csr_array]:
        """Positives by their distinct scores; negatives by where they fall, below (even) or at (odd) each."""
        scores, is_positive = self.outcome.predicted[:, label], self.outcome.actual == label
        levels, ranks = np.unique(scores[is_positive], return_inverse=True)
        others = scores[~is_positive]
        places = np.searchsorted(levels, others, "left") + np.searchsorted(levels, others, "right")
        return (
            self._counter(ranks, np.flatnonzero(is_positive), len(levels)),
            self._counter(places, np.flatnonzero(~is_positive), 2 * len(levels) + 1),
        )


def _area(positives: Array, negatives: Array) -> Array:
    so_far = negatives.cumsum(0)
    twice_beaten = so_far[:-1:2] + so_far[1::2]  # a tie counts half
    area: Array = np.einsum("lr,lr->r", positives, twice_beaten) / (2 * positives.sum(0) * so_far[-1])
    return area


def _mean_of_defined(values: Array) -> Array:
    mean: Array = np.nansum(values, 0) / np.isfinite(values).sum(0)
    return mean
