"""Showing drift: a table of the shifts, and a page that draws training beside now."""

import numpy as np

from layers.errors import listing
from trainer.data.rows import Array
from trainer.dataset.summary import LabelDistribution, NumberDistribution
from trainer.drift.detection import Drift
from trainer.drift.shifts import LEAST_SIZE, Shift, pool_labels
from trainer.figures.blocks import Bar, Bars, Block, Page, Section, TextTable
from trainer.figures.charts import Axis, Chart, Trace

CHARTS = 30
LABELS = 8


def state_verdict(drift: Drift) -> str:
    """Say in one sentence what has shifted."""
    parts = [listing(drift.shifted)] if drift.shifted else []
    if targets := [name for name, shift in drift.predictions.items() if shift.is_flagged]:
        parts.append(f"the predictions for {listing(targets)}")
    if not parts:
        return f"Nothing has shifted in these {drift.rows:,} rows."
    return f"Shifted in these {drift.rows:,} rows: {'; '.join(parts)}."


def tabulate_shifts(drift: Drift, most: int | None = None) -> TextTable:
    """List the shifts of the predictions, and of the first `most` columns."""
    named = [
        *((f"predicted {name}", shift) for name, shift in drift.predictions.items()),
        *list(drift.columns.items())[:most],
    ]
    rows = [(name, shift.training.aspect, _judge(shift), f"{shift.size:.3f}") for name, shift in named]
    caption = f"A shift runs from 0 to 1. It is flagged if it is beyond chance and at least {LEAST_SIZE:g}."
    return TextTable(
        "Shifts", caption, ("column", "measure", "verdict", "shift"), rows, text_columns=3, wide=True
    )


def _judge(shift: Shift) -> str:
    if shift.is_flagged:
        return "shifted"
    return "small" if shift.is_beyond_chance else "within chance"


def build_drift_page(drift: Drift) -> Page:
    columns = [_draw_shift(shift) for shift in list(drift.columns.values())[:CHARTS]]
    sections = [
        Section("Overview", [tabulate_shifts(drift)]),
        Section("Predictions", list(map(_draw_shift, drift.predictions.values()))),
        Section("Columns" if len(drift.columns) <= CHARTS else f"The first {CHARTS} columns", columns),
    ]
    return Page("Drift from training", state_verdict(drift).replace("`", ""), drift.notes, sections)


def _draw_shift(shift: Shift) -> Block:
    training, caption = shift.training, f"Shift {shift.size:.3f}: {_judge(shift)}."
    if isinstance(training, LabelDistribution):
        return _draw_labels(training, shift.now, caption)
    return _draw_numbers(training, shift.now, caption)


def _draw_labels(training: LabelDistribution, now: Array, caption: str) -> Bars:
    names, *counts = pool_labels(training, now)
    before, after = (each / each.sum() for each in counts)
    shown = np.sort(np.argsort(-np.abs(after - before), kind="stable")[:LABELS])
    scale, bars = max(before.max(), after.max()), []
    for at in shown[before[shown] + after[shown] > 0]:
        bars.append(Bar(names[at], f"{before[at]:.1%}", 0, before[at] / scale, tone="faint"))
        bars.append(Bar("", f"{after[at]:.1%}", 0, after[at] / scale, tone="raises"))
    return Bars(training.column, f"{caption} Training is grey, and now is orange.", bars)


def _draw_numbers(training: NumberDistribution, now: Array, caption: str) -> Chart:
    """Draw the share of the values up to each of the summary's edges. The gap between the lines is the shift."""
    counts = {"training": np.array(training.counts), "now": now}
    shown = 2 * (len(training.edges) - (len(training.edges) > LABELS))  # the highest may be a stray
    x, traces = np.repeat(training.edges, 2)[:shown], []
    for colour, (name, each) in zip((4, 1), counts.items(), strict=True):
        if known := each[:-1].sum():
            traces.append(Trace("line", x, each.cumsum()[:shown] / known, name, colour))
    if any(each[-1] for each in counts.values()):
        before, after = (each[-1] / each.sum() for each in counts.values())
        caption += f" Missing: {before:.1%} in training, and {after:.1%} now."
    if beyond := (now[0] * (not training.counts[0]) + now[-2]) / now.sum():
        caption += f" Now {beyond:.1%} are beyond the range of training."
    title = training.aspect or training.column
    axis = Axis.of_days(title, x) if training.is_date else Axis.over(title, x)
    return Chart(training.column, caption, axis, Axis.over("share up to this value", [0, 1]), traces)
