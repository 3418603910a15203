"""The report on a sweep: its ranking, and a chart of the objective against each swept key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from layers.errors import counted
from trainer.data.codes import sort_labels
from trainer.data.rows import Array
from trainer.figures.blocks import Block, Page, Section, TextTable, Tile, Tiles
from trainer.figures.charts import Axis, Chart, Trace
from trainer.storage.history import read_metrics
from trainer.summaries.scores import tabulate_scores
from trainer.sweeps.backtest import Backtest
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import TrialResult
from trainer.sweeps.summary import (
    format_objective,
    format_value,
    tabulate_ensemble,
    tabulate_ranking,
    tabulate_test_spread,
)

LOG_SCALE_FROM = 50
"""A swept key gets a logarithmic axis once its largest value is this many times its smallest."""


def build_sweep_page(
    record: SweepRecord,
    results: Sequence[TrialResult],
    backtest: Backtest | None = None,
    final: Sequence[Section] = (),
) -> Page:
    """Build the report on a sweep. `results` must be sorted best first, and any `backtest` is that of the best.

    `final` are the sections on the final model and its out-of-fold predictions.
    """
    finished = [each for each in results if each.is_ranked]
    keys, runs = list(results[0].trial.point), record.settings.runs_per_trial
    direction = "higher" if record.monitor.higher_is_better else "lower"
    averaged = f", each the mean of {runs} runs" if runs > 1 else ""
    summary = (
        f"{len(finished)} of {len(results)} trials finished{averaged}. "
        f"They are ranked by validation {record.objective}, where {direction} is better."
    )
    ranking: list[Block] = [_build_winner_tiles(finished[0], record.objective)] if finished else []
    ranking.append(tabulate_ranking(results, record.objective))
    if finished and record.settings.seeds and finished[0].test_spread:
        ranking.append(tabulate_test_spread(finished[0]))
    charts = [
        _chart_key(key, [each.trial.point[key] for each in finished], finished, record.objective)
        for key in (keys if finished else ())
    ]
    notes = [f"trial {each.trial.number} failed: {each.error}" for each in results if each.error]
    notes += finished[0].shortfalls if finished else []
    notes += [record.sample] if record.sample else []
    title = f"A {'search' if record.search_trials else 'grid'} of {counted(len(results), 'trial')}"
    sections = [Section("Ranking", ranking), *final, Section("Parameters", charts)]
    if backtest is None:
        return Page(title, summary, notes, sections)
    notes += backtest.shortfalls
    if len(results) == 1:
        return Page(
            "A backtest", f"Over {counted(len(backtest.folds), 'fold')}.", notes, backtest.build_sections()
        )
    return Page(title, summary, notes, [*sections, *backtest.build_sections()])


def build_ensemble_section(metrics: Mapping[str, Any], results: Sequence[TrialResult]) -> Section:
    """Show a sweep's ensemble, from the content of its `metrics.json`."""
    points = {f"trial_{each.trial.number}": each.trial.point for each in results}
    rows = [
        (
            name,
            " ".join(f"{key}={format_value(value)}" for key, value in points[name].items()),
            f"{share:.0%}",
        )
        for name, share in metrics["mix"].items()
    ]
    caption = f"best.ckpt averages {metrics['networks']} networks: those of each fold of these trials."
    scores = tabulate_ensemble(metrics)
    tuning = "".join(f" {sentence}." for sentence in metrics["tuning"]).replace("`", "")
    mix = TextTable("Mix", caption, ("trial", "values", "share"), rows, text_columns=2)
    return Section("The ensemble", [replace(scores, caption=scores.caption + tuning), mix])


def build_refit_section(run: Path) -> Section:
    """Show the test scores and the thresholds of the refit in the folder `run`."""
    metrics = read_metrics(run)
    caption = f"It has learnt from all the training rows. Its own report is in {run.name}."
    caption += "".join(f" {sentence}." for sentence in metrics.tuning).replace("`", "")
    scores = tabulate_scores("split", {"test": metrics.test}, metrics.baseline)
    return Section(
        "The refit", [replace(scores, caption=caption) if metrics.test else Tiles("Scores", caption, [])]
    )


def _build_winner_tiles(best: TrialResult, objective: str) -> Tiles:
    tiles = [Tile(key, format_value(value), "") for key, value in best.trial.point.items()]
    caption = f"Each run has a report of its own: see the folder trial_{best.trial.number}."
    return Tiles(
        f"Best: trial {best.trial.number}", caption, [Tile(objective, format_objective(best), ""), *tiles]
    )


def _chart_key(key: str, values: Sequence[str], finished: Sequence[TrialResult], objective: str) -> Chart:
    """Plot each finished trial's objective against its value of one swept key, and mark the best trial."""
    (axis, x), y = _place_on_axis(key, values), [each.objective for each in finished]
    series = [Trace("dots", x[1:], y[1:]), Trace("dots", x[:1], y[:1], "best", colour=1)]
    return Chart(key, "A dot for each trial.", axis, Axis.over(objective, y), series)


def _place_on_axis(key: str, values: Sequence[str]) -> tuple[Axis, Array]:
    """Choose a linear, logarithmic or named axis for a swept key's values, and give their positions on it."""
    try:
        numbers = np.array(values, float)
    except ValueError:
        names = sort_labels(set(values))
        return Axis.of_names(key, names), np.array([names.index(value) for value in values])
    if 0 < numbers.min() * LOG_SCALE_FROM <= numbers.max():
        return Axis.of_powers(key, np.log10(numbers)), np.log10(numbers)
    return Axis.over(key, numbers, whole=bool((numbers % 1 == 0).all())), numbers
