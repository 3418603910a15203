"""A comparison of models, as text and as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainer.display.console import Console
from trainer.display.summary import number
from trainer.scores.bootstrap import LEVEL, RESAMPLES
from trainer.scores.comparison import Entrant, Estimate, Ranking

LEGEND = (
    f"In brackets: {LEVEL:.0%} intervals from {RESAMPLES:,} resamples. "
    "A difference whose interval includes 0 may be chance."
)


def estimate_text(estimate: Estimate | None) -> str:
    """
    >>> estimate_text(Estimate(0.87, (0.86, 0.88)))
    '0.8700 [0.8600, 0.8800]'
    """
    if estimate is None:
        return ""
    ends = f" [{', '.join(map(number, estimate.interval))}]" if estimate.interval else ""
    return number(estimate.value) + ends


def ranking_table(ranking: Ranking) -> tuple[list[str], list[list[str]]]:
    columns = {"model": [each.model for each in ranking.results]}
    for name in ranking.metric_names:
        columns[name] = [estimate_text(each.metrics.get(name)) for each in ranking.results]
    if any(each.lead for each in ranking.results):
        columns[f"{ranking.headline} minus the first's"] = [
            estimate_text(each.lead) for each in ranking.results
        ]
    return list(columns), list(map(list, zip(*columns.values(), strict=True)))


def rows_warning(entrants: Sequence[Entrant]) -> list[str]:
    if len({each.rows for each in entrants}) == 1:
        return []
    used = "; ".join(f"{each.name} on {each.data}" for each in entrants)
    return [f"the models were not scored on the same rows ({used}); give all one file with --data"]


def rows_text(entrants: Sequence[Entrant]) -> str:
    return "On different rows" if rows_warning(entrants) else f"On the same {entrants[0].data}"


def show_comparison(console: Console, entrants: Sequence[Entrant], rankings: Mapping[str, Ranking]) -> None:
    for target, ranking in rankings.items():
        console.say(f"{rows_text(entrants)}, for `{target}`:")
        console.table(*ranking_table(ranking))
        console.say()
    console.say(LEGEND)


def comparison_json(entrants: Sequence[Entrant], rankings: Mapping[str, Ranking]) -> list[dict[str, Any]]:
    def intervals(entrant: Entrant, target: str) -> dict[str, Any]:
        result = next(each for each in rankings[target].results if each.model == entrant.name)
        return {name: each.interval for name, each in result.metrics.items() if each.interval}

    return [
        {
            "model": entrant.name,
            "metrics": entrant.scores,
            "intervals": {target: intervals(entrant, target) for target in entrant.scores},
        }
        for entrant in entrants
    ]
