"""How a classifier or a tagger does: confusions, figures by class, ROC and calibration."""

import math
from collections.abc import Iterator

import numpy as np

from trainer.report.blocks import Block, Matrix, Table
from trainer.report.charts import Axis, Chart, Series
from trainer.scores.curves import calibration, class_figures, roc
from trainer.scores.metrics import binary_auc
from trainer.scores.outcome import Outcome

MATRIX_CLASSES = 12
TABLE_CLASSES = 500
CURVES = 5
SMALLEST_BIN = 5
DIAGONAL = Series("guide", [0, 1], [0, 1])


def class_blocks(outcome: Outcome) -> Iterator[Block]:
    yield _confusion(outcome)
    yield _by_class(outcome)
    if outcome.target.timeline is None:
        yield from _roc(outcome)
    yield _calibration(outcome)


def _confusion(outcome: Outcome) -> Matrix:
    actual, chosen = outcome.actual, outcome.chosen
    shown, caption = np.union1d(actual, chosen), "Rows are the actual classes, columns the predicted ones."
    others = []
    if len(shown) > MATRIX_CLASSES:
        is_wrong = actual != chosen
        errors = np.bincount(np.append(actual[is_wrong], chosen[is_wrong]), minlength=len(outcome.labels))
        others = [f"{len(shown) - MATRIX_CLASSES + 1:,} others"]
        shown = shown[np.argsort(-errors[shown], kind="stable")[: MATRIX_CLASSES - 1]]
        caption += f" These {len(shown)} take part in the most mistakes; the others are pooled."
    labels = [outcome.labels[code] for code in shown] + others
    places = np.full(len(outcome.labels), len(shown))
    places[shown] = np.arange(len(shown))
    counts = np.bincount(places[actual] * len(labels) + places[chosen], minlength=len(labels) ** 2)
    return Matrix("Confusion matrix", caption, labels, counts.reshape(len(labels), -1).tolist(), bool(others))


def _by_class(outcome: Outcome) -> Table:
    figures, known = class_figures(outcome), len(outcome.target.labels or ())
    seen = np.flatnonzero(np.isfinite(figures.f1))
    rows = [
        (
            outcome.labels[code] + " (not in training)" * bool(code >= known),
            f"{figures.support[code]:,}",
            *(_ratio(each[code]) for each in (figures.precision, figures.recall, figures.f1)),
        )
        for code in seen[np.argsort(-figures.support[seen], kind="stable")][:TABLE_CLASSES]
    ]
    caption = "Largest first." + f" {len(seen) - len(rows):,} smaller ones are left out." * (
        len(seen) > len(rows)
    )
    return Table("By class", caption, ("class", "count", "precision", "recall", "F1"), rows)


def _ratio(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3f}"


def _roc(outcome: Outcome) -> Iterator[Chart]:
    actual, probabilities = outcome.actual, outcome.predicted
    counts = np.bincount(actual, minlength=len(outcome.labels))[: probabilities.shape[1]]
    codes = np.flatnonzero((counts > 0) & (counts < len(actual)))
    codes = codes[1:] if len(outcome.labels) == len(codes) == 2 else codes
    areas = {code: binary_auc(probabilities[:, code], actual == code) for code in codes}
    curves = [
        Series(
            "line",
            *roc(probabilities[:, code], actual == code),
            f"{outcome.labels[code]}: {areas[code]:.3f}",
            i,
        )
        for i, code in enumerate(sorted(areas, key=areas.__getitem__)[:CURVES])
    ]
    which = f"The {CURVES} hardest classes, each" if len(areas) > CURVES else "A class"
    axes = Axis.over("false positive rate", [0, 1]), Axis.over("true positive rate", [0, 1])
    if curves:
        yield Chart(
            "ROC", f"{which} against the rest, with the area under its curve.", *axes, [DIAGONAL, *curves]
        )


def _calibration(outcome: Outcome) -> Chart:
    if outcome.predicted.shape[1] == 2:
        titles = "predicted probability", "actual share"
        stated, observed, sizes = calibration(outcome.predicted[:, 1], outcome.actual == 1)
        subject = f"the probability of {outcome.labels[1]}"
    else:
        titles = "confidence", "share right"
        stated, observed, sizes = calibration(outcome.predicted.max(1), outcome.chosen == outcome.actual)
        subject = "the probability of the chosen class"
    gap = np.average(np.abs(stated - observed), weights=sizes)
    caption = f"On the diagonal, {subject} can be taken at its word. It is {gap:.1%} off on average."
    if 0 < (is_drawn := sizes >= SMALLEST_BIN).sum() < len(sizes):
        stated, observed = stated[is_drawn], observed[is_drawn]
        caption += f" Bins of fewer than {SMALLEST_BIN} are not drawn."
    series = [DIAGONAL, Series("line", stated, observed), Series("dots", stated, observed)]
    return Chart("Calibration", caption, Axis.over(titles[0], [0, 1]), Axis.over(titles[1], [0, 1]), series)
