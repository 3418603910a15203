"""The page that compares several models."""

from collections.abc import Mapping, Sequence

from trainer.evaluation.comparison import ComparedModel, TargetComparison
from trainer.figures.blocks import Bar, Bars, Page, Section
from trainer.figures.charts import Axis
from trainer.figures.formatting import format_number
from trainer.summaries.comparison import describe_rows, tabulate_comparison


def build_comparison_page(
    models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison], notes: Sequence[str]
) -> Page:
    sections = []
    for target, comparison in comparisons.items():
        table = tabulate_comparison(comparison)
        ranges = [_draw_intervals(comparison, metric) for metric in comparison.metric_names]
        sections.append(Section(f"Results for {target}", [table, *(each for each in ranges if each.bars)]))
    return Page("Comparing models", f"{describe_rows(models)}.", notes, sections)


def _draw_intervals(comparison: TargetComparison, metric: str) -> Bars:
    """Draw each model's confidence interval for one metric as a bar, all on one scale."""
    estimates = [(each.model, each.metrics[metric]) for each in comparison.models if metric in each.metrics]
    axis = Axis.over(metric, [end for _, each in estimates for end in each.interval or ()])
    bars = [
        Bar(name, format_number(each.value), *axis.scale(each.interval))
        for name, each in estimates
        if each.interval
    ]
    return Bars(metric, "Each bar spans a model's interval.", bars)
