"""How well a threshold met its goal where it was chosen, and what to expect of it on new data."""

from typing import NamedTuple, Self

import numpy as np

from layers.tasks.threshold import ThresholdGoal
from trainer.data.rows import Array
from trainer.scores.bootstrap import LEVEL


class Counts(NamedTuple):
    """How often the positive class was rightly given, wrongly given, and missed."""

    hits: float
    false_alarms: float
    misses: float

    @classmethod
    def of(cls, is_given: Array, is_positive: Array, weights: Array) -> Self:
        """Count weighted samples, scaled so that the total is the number of equal samples that would tell as much."""
        weights = weights * weights.sum() / (np.square(weights).sum() or 1)
        sides = (is_given & is_positive, is_given & ~is_positive, ~is_given & is_positive)
        return cls(*(float(weights[side].sum()) for side in sides))

    def count_cases(self, share: str) -> float:
        """Count the samples that `recall` or `precision` is a share of."""
        return self.hits + (self.misses if share == "recall" else self.false_alarms)


def describe_goal(goal: ThresholdGoal, label: str, chosen: Counts, test: Counts | None) -> str:
    """Say what a threshold achieved on the rows that `chosen` counts, and within what range new rows should fall.

    The range is for as many cases as the `test` rows have, or else as those rows had.
    """
    share = "recall" if goal.precision is None else "precision"
    if (cases := chosen.count_cases(share)) < 1:
        return f"Its {share} is unknown, since it had no case to be chosen on"
    reached, tested = chosen.hits / cases, test.count_cases(share) if test else 0
    sentences = [f"There its {share} is {reached:.3f}"]
    if reached < (goal.precision or 0) - 1e-6:
        sentences[0] += f", as none reaches {goal.precision:g}"
    low, high = predict_share(chosen.hits, cases, count := max(round(tested or cases), 1))
    noun = f"new cases of `{label}`" if share == "recall" else f"new rows that get `{label}`"
    sentences.append(f"On {count:,} {noun}, expect {low:.3f} to {high:.3f} ({LEVEL:.0%} interval)")
    if test and tested:
        sentences.append(f"On the test rows it is {test.hits / tested:.3f}")
    return ". ".join(sentences)


def predict_share(hits: float, cases: float, new_cases: int) -> tuple[float, float]:
    """Give the interval for the share of hits among `new_cases`. It allows for chance in the old and the new cases.

    >>> predict_share(80, 100, 100)
    (0.68, 0.9)
    """
    from scipy.stats import betabinom

    shares = betabinom.pmf(np.arange(new_cases + 1), new_cases, hits + 0.5, cases - hits + 0.5).cumsum()
    low, high = np.searchsorted(shares, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) / new_cases
    return float(low), float(high)
