"""How a classifier or a tagger does: confusions, figures by class, ROC and calibration."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from trainer.data.rows import Array
from trainer.figures.blocks import Block, Matrix, TextTable
from trainer.figures.charts import Axis, Chart, Trace
from trainer.scores.classification import MacroF1
from trainer.scores.ranking import AreaUnderRoc, Ranking
from trainer.tasks.result import EvaluationResult

MATRIX_CLASSES = 12
TABLE_CLASSES = 500
CURVES = 5
BINS = 10
SMALLEST_BIN = 5
DIAGONAL = Trace("guide", [0, 1], [0, 1])


def class_blocks(result: EvaluationResult) -> Iterator[Block]:
    yield _confusion(result.detail("actual"), result.detail("chosen"), result.labels)
    yield by_class("By class", result)
    if "auc" in result.scores:
        yield _roc(result)
    yield _calibration(result)


def _confusion(actual: Array, chosen: Array, labels: Sequence[str]) -> Matrix:
    shown, caption = np.union1d(actual, chosen), "Rows are the actual classes, columns the predicted ones."
    others = []
    if len(shown) > MATRIX_CLASSES:
        is_wrong = actual != chosen
        errors = np.bincount(np.append(actual[is_wrong], chosen[is_wrong]), minlength=len(labels))
        others = [f"{len(shown) - MATRIX_CLASSES + 1:,} others"]
        shown = shown[np.argsort(-errors[shown], kind="stable")[: MATRIX_CLASSES - 1]]
        caption += f" These {len(shown)} take part in the most mistakes; the others are pooled."
    names = [labels[code] for code in shown] + others
    places = np.full(len(labels), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.bincount(places[actual] * len(names) + places[chosen], minlength=len(names) ** 2)
    return Matrix("Confusion matrix", caption, names, counts.reshape(len(names), -1).tolist(), bool(others))


def by_class(title: str, result: EvaluationResult, further: Mapping[str, Array] | None = None) -> TextTable:
    """`further` columns have a figure for each class that training saw."""
    counter, known = result.metric(MacroF1), len(result.evaluator.task.target.labels)
    present, chosen, hits = (each[:, 0] for each in counter.counts(counter.sums(result.weights)))
    with np.errstate(invalid="ignore"):
        ratios = {"precision": hits / chosen, "recall": hits / present, "F1": 2 * hits / (present + chosen)}
    ratios |= {
        name: np.append(each, [math.nan] * (len(present) - known)) for name, each in (further or {}).items()
    }
    seen = np.flatnonzero(present + chosen)
    rows = [
        (
            result.labels[code] if code < known else f"{result.labels[code]} (not in training)",
            f"{present[code]:,.0f}" if present[code] % 1 == 0 else f"{present[code]:,.4g}",
            *("" if math.isnan(each[code]) else f"{each[code]:.3f}" for each in ratios.values()),
        )
        for code in seen[np.argsort(-present[seen], kind="stable")][:TABLE_CLASSES]
    ]
    caption = "Largest first."
    if len(seen) > len(rows):
        caption += f" {len(seen) - len(rows):,} smaller ones are left out."
    return TextTable(title, caption, ("class", "count", *ratios), rows)


def curve_traces(
    result: EvaluationResult,
    rankings: Iterable[Ranking],
    areas: Mapping[int, float],
    curve: Callable[[Array, Array, Array], tuple[Array, Array]],
) -> list[Trace]:
    """A line for each label in `areas`, in that order.

    `curve` gives x and y from whether each sample is positive, its score and its weight.
    """
    drawn = {each.label: each for each in rankings if each.label in areas}
    traces = []
    for colour, (label, area) in enumerate(areas.items()):
        ranking = drawn[label]
        rows = np.concatenate([ranking.positives, ranking.negatives])
        scores = np.concatenate([ranking.positive_scores, ranking.negative_scores])
        x, y = curve(np.arange(len(rows)) < len(ranking.positives), scores, result.weights[rows, 0])
        traces.append(Trace("line", x, y, f"{result.labels[label]}: {area:.3f}", colour))
    return traces


def _roc_points(is_positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    false_rate, true_rate, _ = roc_curve(is_positive, scores, sample_weight=weights)
    return false_rate, true_rate


def _roc(result: EvaluationResult) -> Chart:
    metric = result.metric(AreaUnderRoc)
    with np.errstate(invalid="ignore"):
        areas = {each.label: float(metric.of_class(each, result.weights)[0]) for each in metric.rankings()}
    ranked = sorted((label for label in areas if math.isfinite(areas[label])), key=areas.__getitem__)
    hardest = {label: areas[label] for label in ranked[:CURVES]}
    curves = curve_traces(result, metric.rankings(), hardest, _roc_points)
    which = f"The {CURVES} hardest classes, each" if len(areas) > CURVES else "A class"
    axes = Axis.over("false positive rate", [0, 1]), Axis.over("true positive rate", [0, 1])
    return Chart(
        "ROC", f"{which} against the rest, with the area under its curve.", *axes, [DIAGONAL, *curves]
    )


def _calibration(result: EvaluationResult) -> Chart:
    actual, chosen, confidence = map(result.detail, ("actual", "chosen", "confidence"))
    if result.evaluator.task.width == 2:
        titles, subject = ("predicted probability", "actual share"), f"the probability of {result.labels[1]}"
        came_true, probabilities = actual == 1, np.where(chosen == 1, confidence, 1 - confidence)
    else:
        titles, subject = ("confidence", "share right"), "the probability of the chosen class"
        came_true, probabilities = chosen == actual, confidence
    observed, stated = calibration_curve(came_true, probabilities, pos_label=True, n_bins=BINS)
    _, sizes = np.unique(
        np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probabilities), return_counts=True
    )
    gap = np.average(np.abs(stated - observed), weights=sizes)
    caption = f"On the diagonal, {subject} can be taken at its word. It is {gap:.1%} off on average."
    if 0 < (is_drawn := sizes >= SMALLEST_BIN).sum() < len(sizes):
        stated, observed = stated[is_drawn], observed[is_drawn]
        caption += f" Bins of fewer than {SMALLEST_BIN} are not drawn."
    traces = [DIAGONAL, Trace("line", stated, observed), Trace("dots", stated, observed)]
    return Chart("Calibration", caption, Axis.over(titles[0], [0, 1]), Axis.over(titles[1], [0, 1]), traces)
