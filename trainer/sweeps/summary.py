"""The results of a sweep as text and tables, which both the terminal and the report show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from trainer.dataset.summary import OUT_OF_FOLD
from trainer.figures.blocks import TextTable
from trainer.figures.formatting import format_number
from trainer.summaries.scores import tabulate_scores
from trainer.sweeps.results import TrialResult


def format_value(value: str) -> str:
    """Round a swept value to four digits if it is a long fraction, and leave any other as it was written.

    >>> format_value("0.00123456789"), format_value("sgd")
    ('0.001235', 'sgd')
    """
    try:
        return f"{float(value):.4g}" if len(value) > 8 and not value.isdecimal() else value
    except ValueError:
        return value


def format_objective(result: TrialResult) -> str:
    """Write a trial's objective, with its standard deviation if the trial has several runs."""
    return format_number(result.objective) + (
        "" if result.spread is None else f" ± {format_number(result.spread)}"
    )


def tabulate_ranking(results: Sequence[TrialResult], objective: str) -> TextTable:
    """Give a row to each trial, with its swept values and its score. `results` must be sorted best first."""
    keys = list(results[0].trial.point)
    rows = [
        (
            str(rank) if each.is_ranked else "-",
            str(each.trial.number),
            *(format_value(each.trial.point[key]) for key in keys),
            format_objective(each) if each.is_ranked else each.status,
        )
        for rank, each in enumerate(results, 1)
    ]
    header = ("rank", "trial", *keys, objective)
    return TextTable("Trials", "Best first.", header, rows, text_columns=2 + len(keys), wide=True)


def tabulate_test_spread(result: TrialResult) -> TextTable:
    """List the mean and the standard deviation of each test score over the runs of one trial."""
    caption = f"Over the {len(result.runs)} runs of trial {result.trial.number}."
    return replace(tabulate_scores("test", result.test_spread), title="Test scores", caption=caption)


def tabulate_ensemble(metrics: Mapping[str, Any]) -> TextTable:
    """List the scores of a sweep's ensemble with their baselines, from the content of its `metrics.json`."""
    names = {
        split: name for split, name in {"validation": OUT_OF_FOLD, "test": "test"}.items() if split in metrics
    }
    scores, baseline = (
        {name: each[split] for split, name in names.items()} for each in (metrics, metrics["baseline"])
    )
    caption = "Out of fold, each row is predicted only by the networks that did not learn from it."
    return replace(tabulate_scores("split", scores, baseline), caption=caption)
