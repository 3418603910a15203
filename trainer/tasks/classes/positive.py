"""The report on the positive class: the precision-recall curve, and a table of results at several thresholds."""

import math
from collections.abc import Iterator

import numpy as np

from trainer.data.rows import Array
from trainer.figures.blocks import Block, TextTable
from trainer.figures.charts import Trace
from trainer.tasks.classes.thresholds import Outcomes
from trainer.tasks.result import EvaluationResult
from trainer.tasks.share_charts import draw_shares

RECALLS = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The report's table of thresholds has a row at about each of these recalls of the positive class."""


def draw_positive_blocks(result: EvaluationResult, positive: int) -> Iterator[Block]:
    label = result.labels[positive]
    outcomes = _count_outcomes(result, positive, np.unique(result.detail("chance")))
    if not outcomes.positives:
        return
    share = outcomes.positives / (outcomes.positives + outcomes.negatives)
    traces = [
        Trace("guide", [0, 1], [share, share], "guessing"),
        Trace("line", outcomes.score("recall"), outcomes.score("precision"), label),
    ]
    caption = (
        f"At each threshold: the share of all {label} that is found, and the share of finds that are right."
    )
    yield draw_shares("Precision and recall", caption, ("recall", "precision"), traces)
    if table := tabulate_thresholds(result, positive):
        yield table


def tabulate_thresholds(result: EvaluationResult, positive: int) -> TextTable | None:
    chances = result.detail("chance")[result.detail("actual") == positive]
    if not len(chances):
        return None
    stored = result.evaluator.statistics.get("threshold")
    in_use = None if stored is None else float(stored)
    rounded = (float(f"{each:.2g}") for each in np.quantile(chances, 1 - np.array(RECALLS)))
    thresholds = np.unique([*rounded, 0.5 if in_use is None else in_use])
    outcomes = _count_outcomes(result, positive, thresholds)
    figures = zip(*map(outcomes.score, ("precision", "recall", "f1")), strict=True)
    rows = [
        (
            f"{threshold:.3g}{' (in use)' if threshold == in_use else ''}",
            f"{hits:,.0f} of {outcomes.positives:,.0f}",
            f"{false_alarms:,.0f}",
            *("" if math.isnan(each) else f"{each:.3f}" for each in shares),
        )
        for threshold, hits, false_alarms, shares in zip(
            thresholds, outcomes.hits, outcomes.false_alarms, figures, strict=True
        )
    ]
    key = f"network.layers.{result.evaluator.head}.threshold"
    which = "one" if in_use is None else "another"
    caption = f"To set {which}, train with {key}=f1 or a number, or use predict --threshold."
    header = ("threshold", "caught", "false alarms", "precision", "recall", "F1")
    return TextTable(
        f"What each threshold would catch of {result.labels[positive]}", caption, header, rows[::-1]
    )


def _count_outcomes(result: EvaluationResult, positive: int, thresholds: Array) -> Outcomes:
    chances, actual, weights = map(result.detail, ("chance", "actual", "entry_weights"))
    return Outcomes.at(thresholds, chances, actual == positive, weights)
