"""Scores as tables, with a column for each metric."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from trainer.figures.blocks import TextTable
from trainer.figures.formatting import format_number
from trainer.scores.metrics import Scores

if TYPE_CHECKING:
    from trainer.evaluation.groups import GroupScores


def tabulate_scores(
    heading: str, scores: Mapping[str, Scores], baselines: Mapping[str, Scores] | None = None
) -> TextTable:
    """Give a row to each target of each entry of `scores`, and put that row's baseline, if any, under it.

    The entries may be splits, models or groups. `heading` heads the column of their names.
    """
    entries = []
    for name, by_target in scores.items():
        for target, values in by_target.items():
            entries.append((name, target, values))
            if baseline := (baselines or {}).get(name, {}).get(target):
                entries.append(("  baseline", "", baseline))
    metrics = _list_metrics(values for _, _, values in entries)
    rows = [
        (name, target, *(format_number(values[metric]) if metric in values else "" for metric in metrics))
        for name, target, values in entries
    ]
    return TextTable("Scores", "", (heading, "target", *metrics), rows, text_columns=2, wide=True)


def tabulate_groups(column: str, groups: Mapping[str, "GroupScores"], noun: str) -> TextTable:
    """List the scores for each value of a column, with its count. `noun` is what the samples are called."""
    scores = {f"{value} ({group.samples:,})": group.scores for value, group in groups.items()}
    table = tabulate_scores(f"{column} ({noun})", scores)
    return replace(table, caption="Scores on few samples vary much by chance.")


def tabulate_targets(scores: Scores, baseline: Scores) -> TextTable:
    """Give one row to each of a model's targets, with the baseline in brackets after each score."""
    metrics = _list_metrics(scores.values())

    def format_cell(target: str, metric: str) -> str:
        if metric not in scores[target]:
            return ""
        value = format_number(scores[target][metric])
        return f"{value} ({format_number(baseline[target][metric])})" if metric in baseline[target] else value

    rows = [(target, *(format_cell(target, metric) for metric in metrics)) for target in scores]
    return TextTable("Scores", "In brackets, the baseline's.", ("target", *metrics), rows, wide=True)


def _list_metrics(rows: Iterable[Mapping[str, float]]) -> list[str]:
    """List each metric that any row has, in the order in which they first appear."""
    return list(dict.fromkeys(metric for row in rows for metric in row))
