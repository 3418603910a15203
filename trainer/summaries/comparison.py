"""A comparison of several models: its table, its warnings and its JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from trainer.evaluation.comparison import ComparedModel, Estimate, TargetComparison
from trainer.figures.blocks import TextTable
from trainer.figures.formatting import format_number
from trainer.scores.bootstrap import LEVEL, RESAMPLES

LEGEND = (
    f"In brackets: {LEVEL:.0%} intervals from {RESAMPLES:,} resamples. "
    "A difference whose interval includes 0 may be chance. The baseline needs no network."
)


def tabulate_comparison(comparison: TargetComparison) -> TextTable:
    """Give a row to each model and one to the baseline. The target's headline metric comes first."""
    models, baseline = comparison.models, comparison.baseline
    columns = {"model": [*(each.model for each in models), "baseline"]}
    for name in sorted(comparison.metric_names, key=lambda name: name != comparison.headline):
        estimates = [_format_estimate(each.metrics.get(name)) for each in models]
        columns[name] = [*estimates, format_number(baseline[name]) if name in baseline else ""]
        if any(name in each.differences for each in models):
            differences = [_format_estimate(each.differences.get(name)) for each in models]
            columns[f"{name} minus the first's"] = [*differences, ""]
    return TextTable("Scores", LEGEND, list(columns), list(zip(*columns.values(), strict=True)), wide=True)


def _format_estimate(estimate: Estimate | None) -> str:
    """Write a score with its confidence interval, if it has one.

    >>> _format_estimate(Estimate(0.87, (0.86, 0.88)))
    '0.8700 [0.8600, 0.8800]'
    """
    if estimate is None:
        return ""
    ends = f" [{', '.join(map(format_number, estimate.interval))}]" if estimate.interval else ""
    return format_number(estimate.value) + ends


def find_mismatches(
    models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]
) -> list[str]:
    """Warn of what keeps models from being compared fairly: different losses, or different rows."""
    found = [
        f"the models define the loss of `{target}` differently, so it is left out"
        for target, comparison in comparisons.items()
        if comparison.losses_differ
    ]
    if len({each.rows for each in models}) > 1:
        used = "; ".join(f"{each.name} on {each.data}" for each in models)
        found.append(
            f"the models were not scored on the same rows with the same weights ({used}); "
            "give all one file with --data"
        )
    return found


def describe_rows(models: Sequence[ComparedModel]) -> str:
    """Say which rows the compared models were scored on, as the start of a sentence."""
    return "On different rows" if len({each.rows for each in models}) > 1 else f"On the same {models[0].data}"


def comparison_to_json(
    models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]
) -> list[dict[str, Any]]:
    """Give each model's metrics, intervals and differences from the first model, each keyed by target."""
    described = []
    for model in models:
        metrics, intervals, differences = {}, {}, {}
        for target in model.results:
            own = next(each for each in comparisons[target].models if each.model == model.name)
            metrics[target] = {name: each.value for name, each in own.metrics.items()}
            intervals[target] = {name: each.interval for name, each in own.metrics.items() if each.interval}
            differences[target] = {name: asdict(each) for name, each in own.differences.items()}
        described.append(
            {"model": model.name, "metrics": metrics, "intervals": intervals, "differences": differences}
        )
    return described
