"""Choosing the mix of trials whose mean predicts best, greedily, after Caruana and others (2004)."""

from collections import Counter
from collections.abc import Callable, Mapping

STEPS = 12


def choose_mix(trials: int, measure_badness: Callable[[Mapping[int, float]], float]) -> dict[int, float]:
    """Add, step by step, the trial that helps most, which may be in the mix already. Give the best mix met.

    A mix maps trials' indices to shares that add up to 1, with the largest first. A tie goes to the earlier trial.

    >>> choose_mix(3, lambda mix: abs(mix.get(0, 0) - 0.75) + abs(mix.get(2, 0) - 0.25))
    {0: 0.75, 2: 0.25}
    """
    counts: Counter[int] = Counter()
    met = []
    for _ in range(STEPS if trials > 1 else 1):
        badness, trial = min(
            (measure_badness(_as_shares(counts + Counter([each]))), each) for each in range(trials)
        )
        counts[trial] += 1
        met.append((badness, _as_shares(counts)))
    return min(met, key=lambda step: step[0])[1]


def _as_shares(counts: Counter[int]) -> dict[int, float]:
    return {trial: count / counts.total() for trial, count in counts.most_common()}
