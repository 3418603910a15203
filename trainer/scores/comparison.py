"""Several models side by side, with intervals from resamples that they share."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from trainer.scores.bootstrap import Draws, Interval, bootstrap, interval
from trainer.scores.metrics import Scores, metric_names
from trainer.scores.outcome import Outcome


@dataclass(frozen=True)
class Entrant:
    name: str
    scores: Scores
    outcomes: Mapping[str, Outcome]
    data: str
    """What it was scored on, in words."""
    rows: Hashable
    """Equal for entrants that were scored on the same rows."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None


@dataclass(frozen=True)
class Result:
    """Of one model on one target."""

    model: str
    metrics: dict[str, Estimate]
    lead: Estimate | None
    """Its headline metric less the first model's, if both were scored on the same rows."""


@dataclass(frozen=True)
class Ranking:
    """The models that predict one target, in the order given."""

    headline: str
    results: list[Result]

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for result in self.results for name in result.metrics))


def compare(entrants: Sequence[Entrant]) -> dict[str, Ranking]:
    targets = dict.fromkeys(target for entrant in entrants for target in entrant.outcomes)
    return {name: _ranking(name, [each for each in entrants if name in each.outcomes]) for name in targets}


def _ranking(target: str, entrants: Sequence[Entrant]) -> Ranking:
    draws = bootstrap([entrant.outcomes[target] for entrant in entrants])
    first, headline = entrants[0], metric_names(entrants[0].outcomes[target].target)[1]

    def result(entrant: Entrant, own: Draws) -> Result:
        scores, theirs, lead = entrant.scores[target], first.scores[target], None
        if entrant is not first and entrant.rows == first.rows and headline in scores.keys() & theirs:
            lead = Estimate(scores[headline] - theirs[headline], interval(own[headline] - draws[0][headline]))
        metrics = {
            name: Estimate(value, interval(own[name]) if name in own else None)
            for name, value in scores.items()
        }
        return Result(entrant.name, metrics, lead)

    return Ranking(headline, list(map(result, entrants, draws)))
