"""A comparison of models, as text and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from trainer.evaluation.comparison import ComparedModel, Estimate, TargetComparison
from trainer.figures.formatting import format_number
from trainer.scores.bootstrap import LEVEL, RESAMPLES
from trainer.terminal.console import Console

LEGEND = (
    f"In brackets: {LEVEL:.0%} intervals from {RESAMPLES:,} resamples. "
    "A difference whose interval includes 0 may be chance. The baseline needs no network."
)
COLUMNS_AT_A_TIME = 4


def estimate_text(estimate: Estimate | None) -> str:
    """
    >>> estimate_text(Estimate(0.87, (0.86, 0.88)))
    '0.8700 [0.8600, 0.8800]'
    """
    if estimate is None:
        return ""
    ends = f" [{', '.join(map(format_number, estimate.interval))}]" if estimate.interval else ""
    return format_number(estimate.value) + ends


def comparison_columns(comparison: TargetComparison) -> dict[str, list[str]]:
    """By heading, with a cell for each model and then one for the baseline."""
    models, baseline = comparison.models, comparison.baseline
    columns = {"model": [*(each.model for each in models), "baseline"]}
    for name in sorted(comparison.metric_names, key=lambda name: name != comparison.headline):
        estimates = [estimate_text(each.metrics.get(name)) for each in models]
        columns[name] = [*estimates, format_number(baseline[name]) if name in baseline else ""]
        if any(name in each.differences for each in models):
            differences = [estimate_text(each.differences.get(name)) for each in models]
            columns[f"{name} minus the first's"] = [*differences, ""]
    return columns


def warnings(models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]) -> list[str]:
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


def rows_text(models: Sequence[ComparedModel]) -> str:
    return "On different rows" if len({each.rows for each in models}) > 1 else f"On the same {models[0].data}"


def show_comparison(
    console: Console, models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]
) -> None:
    for target, comparison in comparisons.items():
        console.say(f"{rows_text(models)}, for `{target}`:")
        columns = comparison_columns(comparison)
        first, *others = columns
        for start in range(0, len(others), COLUMNS_AT_A_TIME):
            header = [first, *others[start : start + COLUMNS_AT_A_TIME]]
            console.table(header, zip(*(columns[name] for name in header), strict=True))
            console.say()
    console.say(LEGEND)


def comparison_json(
    models: Sequence[ComparedModel], comparisons: Mapping[str, TargetComparison]
) -> list[dict[str, Any]]:
    described = []
    for model in models:
        scores = {
            target: next(each for each in comparisons[target].models if each.model == model.name)
            for target in model.results
        }
        estimates = {target: each.metrics for target, each in scores.items()}
        described.append(
            {
                "model": model.name,
                "metrics": {
                    target: {n: e.value for n, e in own.items()} for target, own in estimates.items()
                },
                "intervals": {
                    target: {n: e.interval for n, e in own.items() if e.interval}
                    for target, own in estimates.items()
                },
                "differences": {
                    target: {name: asdict(each) for name, each in own.differences.items()}
                    for target, own in scores.items()
                },
            }
        )
    return described
