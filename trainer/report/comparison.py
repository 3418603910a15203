"""The page that compares several models."""

from collections.abc import Mapping, Sequence

from trainer.display.comparison import LEGEND, ranking_table, rows_text
from trainer.display.summary import number
from trainer.report.blocks import Bar, Bars, Page, Section, Table
from trainer.report.charts import Axis
from trainer.scores.comparison import Entrant, Ranking


def comparison_page(
    entrants: Sequence[Entrant], rankings: Mapping[str, Ranking], notes: Sequence[str]
) -> Page:
    sections = []
    for target, ranking in rankings.items():
        table = Table("Scores", LEGEND, *ranking_table(ranking), wide=True)
        ranges = [_ranges(ranking, metric) for metric in ranking.metric_names]
        sections.append(Section(f"Results for {target}", [table, *(each for each in ranges if each.bars)]))
    return Page("Comparing models", f"{rows_text(entrants)}.", notes, sections)


def _ranges(ranking: Ranking, metric: str) -> Bars:
    estimates = [(each.model, each.metrics[metric]) for each in ranking.results if metric in each.metrics]
    axis = Axis.over(metric, [end for _, each in estimates for end in each.interval or ()])
    bars = [
        Bar(name, number(each.value), *axis.scaled(each.interval))
        for name, each in estimates
        if each.interval
    ]
    return Bars(metric, "Each bar spans a model's interval.", bars)
