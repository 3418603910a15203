"""The report on a model of several labels: figures by label, precision against recall, and labels per sample."""

from collections.abc import Iterator

import numpy as np

from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.ranking import AveragePrecision
from trainer.tasks.classes.curves import MOST_CURVES, PRECISION_RECALL, draw_curves, measure_areas
from trainer.tasks.classes.report import tabulate_classes
from trainer.tasks.result import EvaluationResult


def draw_label_blocks(result: EvaluationResult) -> Iterator[Block]:
    thresholds, areas = result.evaluator.statistics["threshold"], measure_areas(PRECISION_RECALL, result)
    precisions = np.array([areas.get(label, np.nan) for label in range(len(thresholds))])
    yield tabulate_classes("By label", result, {"average precision": precisions, "threshold": thresholds})
    rankings = result.get_metric(AveragePrecision).rank_by_class()
    sizes = {each.label: result.weights[each.positives].sum() for each in rankings}
    commonest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_CURVES]
    if drawn := {label: areas[label] for label in commonest if sizes[label]}:
        caption = "The commonest labels at every threshold, each with its average precision."
        yield draw_curves(PRECISION_RECALL, result, drawn, caption)
    yield _draw_label_counts(result.detail("actual"), result.detail("chosen"))


def _draw_label_counts(actual: Array, chosen: Array) -> Chart:
    sizes = np.arange(max(actual.max(), chosen.max()) + 1)
    counts = {
        name: np.bincount(each, minlength=len(sizes))
        for name, each in (("actual", actual), ("predicted", chosen))
    }
    traces = [Trace("line", sizes, each, name, colour) for colour, (name, each) in enumerate(counts.items())]
    caption = f"A sample has {actual.mean():.2f} labels on average, and is given {chosen.mean():.2f}."
    axes = Axis.over("labels", sizes, whole=True), Axis.over("samples", *counts.values(), 0, whole=True)
    return Chart("Labels for each sample", caption, *axes, traces)
