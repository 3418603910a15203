"""ROC and precision-recall curves, each for one class against the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from trainer.data.rows import Array
from trainer.figures.charts import Chart, Trace
from trainer.scores.ranking import AreaUnderRoc, AveragePrecision, RankingMetric
from trainer.tasks.result import EvaluationResult
from trainer.tasks.share_charts import DIAGONAL, draw_shares

MOST_CURVES = 5


class Curve(NamedTuple):
    """A kind of curve that is traced by moving a threshold over a class's probabilities."""

    title: str
    axes: tuple[str, str]
    """The titles of x and of y."""
    area: type[RankingMetric]
    """The metric that sums the curve up, and that keeps the probabilities from which it is drawn."""
    trace: Callable[[Array, Array, Array], tuple[Array, Array]]
    """Gives the curve's x and y, from whether each sample is positive, its probability and its weight."""
    guides: Sequence[Trace] = ()
    """The lines to draw behind the curves."""


def _trace_roc(is_positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    false_rate, true_rate, _ = roc_curve(is_positive, scores, sample_weight=weights)
    return false_rate, true_rate


def _trace_precision_recall(is_positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    precision, recall, _ = precision_recall_curve(is_positive, scores, sample_weight=weights)
    return recall, precision


ROC = Curve("ROC", ("false positive rate", "true positive rate"), AreaUnderRoc, _trace_roc, [DIAGONAL])
PRECISION_RECALL = Curve(
    "Precision and recall", ("recall", "precision"), AveragePrecision, _trace_precision_recall
)


def measure_areas(curve: Curve, result: EvaluationResult) -> dict[int, float]:
    """Give the area under the curve by class index, for each class that some samples have and some lack."""
    metric = result.get_metric(curve.area)
    with np.errstate(invalid="ignore"):
        return {
            each.label: float(metric.score_class(each, result.weights)[0]) for each in metric.rank_by_class()
        }


def draw_curves(curve: Curve, result: EvaluationResult, areas: Mapping[int, float], caption: str) -> Chart:
    """Chart the curve of each class in `areas`, in that order, with its area in the legend."""
    rankings = {
        each.label: each for each in result.get_metric(curve.area).rank_by_class() if each.label in areas
    }
    traces = list(curve.guides)
    for colour, (label, area) in enumerate(areas.items()):
        ranking = rankings[label]
        rows = np.concatenate([ranking.positives, ranking.negatives])
        scores = np.concatenate([ranking.positive_scores, ranking.negative_scores])
        is_positive = np.arange(len(rows)) < len(ranking.positives)
        x, y = curve.trace(is_positive, scores, result.weights[rows, 0])
        traces.append(Trace("line", x, y, f"{result.labels[label]}: {area:.3f}", colour))
    return draw_shares(curve.title, caption, curve.axes, traces)
