"""How a model of several labels does: figures by label, precision against recall, and how many it gives."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import precision_recall_curve

from trainer.data.rows import Array
from trainer.figures.blocks import Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.ranking import AveragePrecision
from trainer.tasks.classes.report import CURVES, by_class, curve_traces
from trainer.tasks.result import EvaluationResult


def label_blocks(result: EvaluationResult) -> Iterator[Block]:
    metric, thresholds = result.metric(AveragePrecision), result.evaluator.statistics["threshold"]
    precisions, sizes = np.full(len(thresholds), np.nan), np.zeros(len(thresholds))
    with np.errstate(invalid="ignore"):
        for ranking in metric.rankings():
            precisions[ranking.label] = metric.of_class(ranking, result.weights)[0]
            sizes[ranking.label] = result.weights[ranking.positives].sum()
    yield by_class("By label", result, {"average precision": precisions, "threshold": thresholds})
    if commonest := [label for label in np.argsort(-sizes, kind="stable")[:CURVES] if sizes[label]]:
        yield _precision_chart(result, {label: precisions[label] for label in commonest})
    yield _label_counts(result.detail("actual"), result.detail("chosen"))


def _recall_and_precision(is_positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    precision, recall, _ = precision_recall_curve(is_positive, scores, sample_weight=weights)
    return recall, precision


def _precision_chart(result: EvaluationResult, precisions: dict[int, float]) -> Chart:
    rankings = result.metric(AveragePrecision).rankings()
    curves = curve_traces(result, rankings, precisions, _recall_and_precision)
    caption = "The commonest labels at every threshold, each with its average precision."
    return Chart(
        "Precision and recall", caption, Axis.over("recall", [0, 1]), Axis.over("precision", [0, 1]), curves
    )


def _label_counts(actual: Array, chosen: Array) -> Chart:
    sizes = np.arange(max(actual.max(), chosen.max()) + 1)
    counts = {
        name: np.bincount(each, minlength=len(sizes))
        for name, each in (("actual", actual), ("predicted", chosen))
    }
    traces = [Trace("line", sizes, each, name, colour) for colour, (name, each) in enumerate(counts.items())]
    caption = f"A sample has {actual.mean():.2f} labels on average, and is given {chosen.mean():.2f}."
    axes = Axis.over("labels", sizes, whole=True), Axis.over("samples", *counts.values(), 0, whole=True)
    return Chart("Labels for each sample", caption, *axes, traces)
