"""Scoring thresholds on the positive class's probability, and choosing the best one for a metric or a goal."""

from typing import NamedTuple, Self

import numpy as np

from layers.tasks.threshold import ThresholdGoal
from trainer.data.rows import Array


class Outcomes(NamedTuple):
    """Weighted counts of true positives (`hits`) and false positives (`false_alarms`) at each of some thresholds.

    The thresholds are in ascending order. `positives` and `negatives` are the total weights of the two groups.
    """

    hits: Array
    false_alarms: Array
    positives: float
    negatives: float

    @classmethod
    def at(cls, thresholds: Array, chances: Array, is_positive: Array, weights: Array) -> Self:
        """Count the outcomes at these rising thresholds. The other arrays have a value for each sample."""
        reached = np.searchsorted(thresholds, chances, "right")
        hits, false_alarms = (
            np.bincount(reached, weights * side, len(thresholds) + 1)[::-1].cumsum()[::-1]
            for side in (is_positive, ~is_positive)
        )
        return cls(hits[1:], false_alarms[1:], hits[0], false_alarms[0])

    def score(self, metric: str) -> Array:
        """Compute a metric of the positive class against the rest at each threshold, with NaN where it is undefined."""
        hits, rejections = self.hits, self.negatives - self.false_alarms
        errors = self.positives - hits + self.false_alarms
        with np.errstate(divide="ignore", invalid="ignore"):
            f1, recall = 2 * hits / (2 * hits + errors), hits / self.positives
            scores: dict[str, Array] = {
                "precision": hits / (hits + self.false_alarms),
                "recall": recall,
                "f1": f1,
                "f1_macro": (f1 + 2 * rejections / (2 * rejections + errors)) / 2,
                "balanced_accuracy": (recall + rejections / self.negatives) / 2,
                "accuracy": (hits + rejections) / (self.positives + self.negatives),
            }
        return scores[metric]

    def find_best(self, aim: str | ThresholdGoal) -> int:
        """Find the index of the threshold that is best for a metric, or that meets a goal.

        If no threshold gives the wanted precision, it is the one that comes nearest.
        """
        if isinstance(aim, str):
            return int(np.nanargmax(self.score(aim)))
        if aim.costs is not None:
            return int(np.argmin(aim.costs.false_alarm * self.false_alarms - aim.costs.miss * self.hits))
        if aim.recall is not None:
            shortfall = (aim.recall - self.score("recall")).clip(min=0)
            return int(np.flatnonzero(shortfall == shortfall.min())[-1])
        precision = np.minimum(np.nan_to_num(self.score("precision")), aim.precision or 1)
        most_hits = self.hits[precision.argmax()]
        return int(np.flatnonzero(self.hits == most_hits)[-1])


def choose_threshold(aim: str | ThresholdGoal, chances: Array, is_positive: Array, weights: Array) -> float:
    """Choose the threshold that maximises a metric or meets a goal. Returns 0.5 if there are no positives or no
    negatives.

    The threshold lies halfway between two neighbouring probabilities, so that a tiny float error changes no answer.

    >>> choose_threshold("f1", np.array([0.125, 0.25, 0.5, 0.75]), np.array([False, True, True, True]), np.ones(4))
    0.1875
    """
    edges = np.unique(np.r_[0, chances, 1])
    candidates = (edges[:-1] + edges[1:]) / 2
    outcomes = Outcomes.at(candidates, chances, is_positive, weights)
    if not (outcomes.positives and outcomes.negatives):
        return 0.5
    return float(candidates[outcomes.find_best(aim)])
