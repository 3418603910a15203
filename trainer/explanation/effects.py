"""Effect curves (partial dependence): the mean prediction when one column is set to each of its usual values."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from layers.tasks.base import Task
from trainer.data.rows import Array, Field, Samples, Split, as_float64, values_of
from trainer.data.tally import Tally
from trainer.dataset.encoding import Encoding, change_inputs
from trainer.dataset.sampler import sampler_for
from trainer.dataset.summary import AnyDistribution, LabelDistribution, Summary
from trainer.explanation.background import as_rows, draw_typical_rows
from trainer.explanation.explainer import measure_aspects
from trainer.figures.blocks import Bar, Bars, Block
from trainer.figures.charts import Axis, Chart, Trace
from trainer.figures.formatting import format_number
from trainer.inference.predictor import Predictor
from trainer.tasks.evaluator_abilities import AnswersOnce

COLUMNS, POINTS, LINES = 6, 16, 4
FEWEST_ROWS, MOST_ROWS = 10, 200


def draw_effects(
    make_predictor: Callable[[Split], Predictor],
    evaluator: AnswersOnce[Task],
    encoding: Encoding,
    summary: Summary,
    split: Split,
    ranked: Sequence[str],
    budget: int,
) -> Iterator[Block]:
    """Draw the effects of the first `ranked` columns that are cells of a table, in about `budget` predictions."""
    cells = summary.find_cells()
    rows = split.draw(int(np.clip(budget // (COLUMNS * POINTS), FEWEST_ROWS, MOST_ROWS))).rows
    filler = draw_typical_rows(summary, 1)
    for column in [name for name in ranked if name in cells][:COLUMNS]:
        grid = _choose_grid(cells[column])
        if len(grid) < 2:
            continue
        frame = filler[[0] * len(grid)].with_columns(grid)
        samples = _set_column(encoding, sampler_for(split).take(np.tile(rows, len(grid))), frame, column)
        means = (
            measure_aspects(make_predictor, evaluator, samples)[1].reshape(len(grid), len(rows), -1).mean(1)
        )
        main = evaluator.main_aspect
        aspects = np.argsort(-np.ptp(means, 0), kind="stable")[:LINES].tolist() if main is None else [main]
        caption = f"The mean over {len(rows)} rows, if all had this value."
        draw = _draw_bars if grid.dtype == pl.String else _draw_curves
        if draw is _draw_curves:  # so that a few classes keep their colours from chart to chart
            aspects.sort()
        yield draw(caption, grid, {evaluator.describe_aspect(each): means[:, each] for each in aspects})


def _choose_grid(distribution: AnyDistribution) -> pl.Series:
    """Choose the commonest labels, or numbers that are spread as in training. Of few numbers, all are taken."""
    if isinstance(distribution, LabelDistribution):
        return pl.Series(distribution.column, distribution.labels[:POINTS], pl.String)
    values = distribution.list_slot_values().drop_nulls().unique().sort().rename(distribution.column)
    if len(values) <= POINTS:
        return values
    return values.gather(
        np.linspace(0, len(values) - 2, POINTS).round().astype(int)
    )  # the last may be a stray


def _set_column(encoding: Encoding, samples: Samples, frame: pl.DataFrame, column: str) -> Samples:
    """Give equal runs of the samples each row's value of `column`."""

    def change(own: Encoding, encoded: Samples) -> dict[str, Field]:
        inputs: dict[str, Field] = {}
        for encoder in [each for each in own.inputs if column in each.places()]:
            place, values = encoder.places()[column], values_of(encoded.inputs[encoder.name]).copy()
            wanted = values_of(encoder.encode(as_rows(frame), Tally()))[:, place]
            values[:, place] = wanted.repeat(samples.count // len(frame), 0)
            inputs[encoder.name] = values
        return inputs

    return change_inputs(encoding, change, samples)


def _draw_curves(caption: str, grid: pl.Series, curves: dict[str, Array]) -> Block:
    x = as_float64(grid)
    axis = Axis.of_days(grid.name, x) if grid.dtype.is_temporal() else Axis.over(grid.name, x)
    is_alone = len(curves) == 1
    traces = [
        Trace("line", x, y, "" if is_alone else name, at) for at, (name, y) in enumerate(curves.items())
    ]
    heights = Axis.over(next(iter(curves)) if is_alone else "prediction", *curves.values())
    return Chart(f"Effect of {grid.name}", caption, axis, heights, traces)


def _draw_bars(caption: str, grid: pl.Series, curves: dict[str, Array]) -> Block:
    name, means = next(iter(curves.items()))
    low, high = min(means.min(), 0), max(means.max(), 0)
    zero, *ends = (np.array([0, *means]) - low) / (high - low or 1)
    bars = [
        Bar(label, format_number(mean), min(zero, end), max(zero, end))
        for label, mean, end in zip(grid, means, ends, strict=True)
    ]
    return Bars(f"Effect of {grid.name}", f"On {name}. {caption}", bars)
