"""The size of the shift between two counts of one measure, and how likely it is by chance."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from trainer.data.rows import Array
from trainer.dataset.summary import AnyDistribution, LabelDistribution

LEAST_SIZE = 0.1
"""A shift matters from this size on: a tenth of the rows would have to move to undo it."""
FALSE_ALARMS = 0.01
"""The chance that any measure of unchanged data is taken to be beyond chance."""
COMMON_SHARE, COMMON_COUNT = 0.01, 5
"""A label needs this share and this count in training to be compared on its own. Rarer ones are pooled."""


@dataclass(frozen=True)
class Shift:
    """How one measure of new data differs from training."""

    training: AnyDistribution
    now: Array
    """The new data's count in each of the slots of `training`."""
    size: float
    """From 0 to 1. For numbers, the largest gap between the two cumulative shares, or between the shares of missing
    values. For labels, the share of the rows that would need another label."""
    p_value: float
    """The chance of such a shift in any of the measures, were nothing changed (with Bonferroni's correction)."""

    @classmethod
    def between(cls, training: AnyDistribution, now: Array, measures: int) -> Self:
        """Compare the counts `now` with those of training, as one of this many `measures`."""
        if isinstance(training, LabelDistribution):
            _, before, after = pool_labels(training, now)
            size, p_value = _compare_shares(before, after)
        else:
            size, p_value = _compare_numbers(np.array(training.counts), now)
        return cls(training, now, size, min(p_value * measures, 1.0))

    @property
    def is_beyond_chance(self) -> bool:
        return self.p_value < FALSE_ALARMS

    @property
    def is_flagged(self) -> bool:
        return self.is_beyond_chance and self.size >= LEAST_SIZE


def pool_labels(training: LabelDistribution, now: Array) -> tuple[list[str], Array, Array]:
    """Give the names and both counts of: each common label, the rare ones, the unknown ones, and missing values.

    Fresh data from the same source has about as many new labels as training had labels that occur once (Good and
    Turing), and training's own rows have none. So up to that many of training's rare labels count as unknown ones.
    """
    before = np.array(training.counts)
    common = int((before[:-2] >= max(COMMON_SHARE * before.sum(), COMMON_COUNT)).sum())
    pooled = [np.array([*each[:common], each[common:-2].sum(), *each[-2:]]) for each in (before, now)]
    expected = min(int((before[:-2] == 1).sum()), round(now[-2] / now.sum() * before.sum()))
    pooled[0][-3:-1] += [-expected, expected]
    return [*training.labels[:common], "(rare)", "(new or blank)", "(missing)"], pooled[0], pooled[1]


def _compare_shares(before: Array, after: Array) -> tuple[float, float]:
    """Give the total variation distance, and the p-value of the chi-squared test."""
    from scipy.stats import chi2_contingency

    table = np.array([before, after])[:, before + after > 0]
    size = float(np.abs(before / before.sum() - after / after.sum()).sum() / 2)
    return size, float(chi2_contingency(table).pvalue)


def _compare_numbers(before: Array, after: Array) -> tuple[float, float]:
    """Compare the shares of missing values, and the rest by Kolmogorov and Smirnov's test. Give the larger shift."""
    from scipy.stats import kstwobign

    known = int(before[:-1].sum()), int(after[:-1].sum())
    found = [_compare_shares(np.array([known[0], before[-1]]), np.array([known[1], after[-1]]))]
    if all(known):
        gap = float(np.abs(before[:-1].cumsum() / known[0] - after[:-1].cumsum() / known[1]).max())
        found.append((gap, float(kstwobign.sf(gap * math.sqrt(math.prod(known) / sum(known))))))
    size, p_value = max(found, key=lambda each: (each[1] < FALSE_ALARMS, each[0]))
    return size, p_value * len(found)


def find_least_visible(before: int, now: int, measures: int) -> float:
    """Give the smallest shift of a number that is beyond chance, with these numbers of rows."""
    from scipy.stats import kstwobign

    return float(kstwobign.isf(FALSE_ALARMS / (2 * measures))) * math.sqrt(1 / before + 1 / now)
