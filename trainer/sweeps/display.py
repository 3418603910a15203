"""What a sweep prints: its plan, each trial as it ends, the ranking and the winner."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from layers.errors import counted
from trainer.storage import folders
from trainer.storage.history import read_metrics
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
from trainer.terminal.console import Console
from trainer.terminal.summary import show_run_scores

ROWS_SHOWN = 20


def show_start(console: Console, record: SweepRecord, total: int, ended: int) -> None:
    """Print the size and the objective of a sweep that has `total` trials, of which `ended` have already run."""
    size = counted(total, "trial")
    if record.settings.runs_per_trial > 1:
        size += f" of {record.settings.runs_per_trial} runs each"
    if ended:
        size += f", {ended} ended"
    where = "through Hydra's launcher" if record.launcher else f"{record.workers} at a time"
    console.say(
        f"{'Search' if record.search_trials else 'Grid'} of {size}, {where}, by validation {record.objective}"
    )


def show_trial(console: Console, record: SweepRecord, result: TrialResult) -> None:
    point = " ".join(f"{key}={format_value(value)}" for key, value in result.trial.point.items())
    score = f"{record.objective} {format_objective(result)}" if result.is_ranked else result.status
    if result.error:
        score += f": {result.error}"
    console.say(
        " | ".join(filter(None, [f"trial {result.trial.number}", point, score])),
        "red" if result.error else None,
    )


def show_ranking(console: Console, record: SweepRecord, results: Sequence[TrialResult]) -> None:
    """Print the best trials, then some that were pruned or failed. `results` must be sorted best first."""
    finished = [each for each in results if each.is_ranked]
    unranked = [each for each in results if not each.is_ranked]
    shown = [*finished[:ROWS_SHOWN], *unranked[:ROWS_SHOWN]]
    console.say()
    console.show_table(tabulate_ranking(shown, record.objective))
    if len(shown) < len(results):
        console.say(f"and {len(results) - len(shown)} more in {folders.TRIALS}")
    for each in [each for each in results if each.error][:ROWS_SHOWN]:
        console.say(f"trial {each.trial.number}: {each.error}", "red")


def show_backtest(console: Console, winner: TrialResult, backtest: Backtest) -> None:
    table = backtest.tabulate()
    console.say(f"\nBacktest of trial {winner.trial.number}. {table.caption}")
    console.show_table(table)
    console.show_alerts(backtest.shortfalls)
    console.say()


def show_winner(console: Console, folder: Path, record: SweepRecord, winner: TrialResult, run: Path) -> None:
    """Print the scores of the best model of the sweep in `folder`. `run` is the folder that trained it."""
    metrics = read_metrics(run)
    console.say(f"\nThe best model is {folders.quoted(folder / folders.BEST)}, from {folders.quoted(run)}.")
    show_run_scores(console, metrics.model_dump(exclude_defaults=True))
    source = "out-of-fold predictions" if record.settings.folds else "validation rows"
    for sentence in metrics.tuning:
        console.say(f"As chosen on the {source}, {sentence}.")
    show_seed_spread(console, record, winner)
    console.say(f"Train it again with: {shlex.join(['stackfit', 'train', str(run / folders.CONFIG)])}")


def show_ensemble(console: Console, folder: Path, metrics: Mapping[str, Any]) -> None:
    """Print the mix and the scores of the ensemble of the sweep in `folder`, from its `metrics.json`."""
    shares = ", ".join(f"{name} ({share:.0%})" for name, share in metrics["mix"].items())
    source = shares if len(metrics["mix"]) > 1 else next(iter(metrics["mix"]))
    best = folders.quoted(folder / folders.BEST)
    console.say(f"\nThe best model is {best}, the mean of {metrics['networks']} networks from {source}.")
    console.show_table(tabulate_ensemble(metrics))
    for sentence in metrics["tuning"]:
        console.say(f"As chosen on the out-of-fold predictions, {sentence}.")


def show_out_of_fold(console: Console, folder: Path) -> None:
    if (folder / folders.OUT_OF_FOLD).exists():
        console.say(f"Each row's held-out prediction is in {folder / folders.OUT_OF_FOLD}.")
    if (folder / folders.SUSPECTS).exists():
        console.say(f"The labels that are likeliest to be wrong come first in {folder / folders.SUSPECTS}.")


def show_seed_spread(console: Console, record: SweepRecord, winner: TrialResult) -> None:
    """Print how the winning trial's test scores vary with the seed, if the sweep tried several."""
    if record.settings.seeds and winner.test_spread:
        console.say(f"\nOn test, over the {len(winner.runs)} runs of trial {winner.trial.number}:")
        console.show_table(tabulate_test_spread(winner))
