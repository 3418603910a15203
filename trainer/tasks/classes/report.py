"""The report on a classifier or a tagger: the confusion matrix, per-class metrics, ROC curves and calibration."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from sklearn.calibration import calibration_curve

from trainer.data.rows import Array
from trainer.figures.blocks import Block, Matrix, TextTable
from trainer.figures.charts import Chart
from trainer.scores.classification import MacroF1
from trainer.tasks.classes.curves import MOST_CURVES, ROC, draw_curves, measure_areas
from trainer.tasks.result import EvaluationResult
from trainer.tasks.share_charts import draw_calibration

MATRIX_CLASSES = 12
TABLE_CLASSES = 500
BINS = 10
SMALLEST_BIN = 5


def draw_class_blocks(result: EvaluationResult) -> Iterator[Block]:
    yield _draw_confusion(result.detail("actual"), result.detail("chosen"), result.labels)
    yield tabulate_classes("By class", result)
    if "auc" in result.scores:
        yield _draw_roc(result)
    yield _draw_calibration(result)


def _draw_confusion(actual: Array, chosen: Array, labels: Sequence[str]) -> Matrix:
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


def tabulate_classes(
    title: str, result: EvaluationResult, further: Mapping[str, Array] | None = None
) -> TextTable:
    """Make a table of each class's count, precision, recall and F1, with the largest class first.

    `further` holds more columns by heading, each with a figure for every class that training saw.
    """
    counter, known = result.get_metric(MacroF1), len(result.evaluator.task.target.labels)
    present, chosen, hits = (
        each[:, 0] for each in counter.split_counts(counter.compute_sums(result.weights))
    )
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


def _draw_roc(result: EvaluationResult) -> Chart:
    areas = measure_areas(ROC, result)
    ranked = sorted((label for label in areas if math.isfinite(areas[label])), key=areas.__getitem__)
    hardest = {label: areas[label] for label in ranked[:MOST_CURVES]}
    which = f"The {MOST_CURVES} hardest classes, each" if len(areas) > MOST_CURVES else "A class"
    return draw_curves(ROC, result, hardest, f"{which} against the rest, with the area under its curve.")


def _draw_calibration(result: EvaluationResult) -> Chart:
    actual, chosen, confidence = map(result.detail, ("actual", "chosen", "confidence"))
    if result.evaluator.task.width == 2:
        titles, subject = ("predicted probability", "actual share"), f"the probability of {result.labels[1]}"
        came_true, probabilities = actual == 1, np.where(chosen == 1, confidence, 1 - confidence)
    else:
        titles, subject = ("confidence", "share right"), "the probability of the chosen class"
        came_true, probabilities = chosen == actual, confidence
    observed, stated = calibration_curve(came_true, probabilities, pos_label=True, n_bins=BINS)
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probabilities)
    _, sizes = np.unique(bins, return_counts=True)
    gap = np.average(np.abs(stated - observed), weights=sizes)
    caption = f"On the diagonal, {subject} can be taken at its word. It is {gap:.1%} off on average."
    if 0 < (is_drawn := sizes >= SMALLEST_BIN).sum() < len(sizes):
        stated, observed = stated[is_drawn], observed[is_drawn]
        caption += f" Bins of fewer than {SMALLEST_BIN} are not drawn."
    return draw_calibration(caption, titles, stated, observed)
