"""What a sweep says as it goes."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from layers.errors import counted
from trainer.figures.formatting import format_number
from trainer.storage import folders
from trainer.storage.history import read_metrics
from trainer.sweeps.record import SweepRecord
from trainer.sweeps.results import TrialResult
from trainer.terminal.console import Console
from trainer.terminal.summary import show_run_scores, show_scores

ROWS_SHOWN = 20


def value_text(value: str) -> str:
    """
    >>> value_text("0.00123456789"), value_text("sgd")
    ('0.001235', 'sgd')
    """
    try:
        return f"{float(value):.4g}" if len(value) > 8 and not value.isdecimal() else value
    except ValueError:
        return value


def score_text(result: TrialResult) -> str:
    return format_number(result.objective) + (
        "" if result.spread is None else f" ± {format_number(result.spread)}"
    )


def show_start(console: Console, record: SweepRecord, total: int, ended: int) -> None:
    each = record.settings.runs_per_trial
    size = (
        counted(total, "trial")
        + (f" of {each} runs each" if each > 1 else "")
        + (f", {ended} ended" if ended else "")
    )
    where = "through Hydra's launcher" if record.launcher else f"{record.workers} at a time"
    console.say(
        f"{'Search' if record.search_trials else 'Grid'} of {size}, {where}, by validation {record.objective}"
    )


def show_trial(console: Console, record: SweepRecord, result: TrialResult) -> None:
    point = " ".join(f"{key}={value_text(value)}" for key, value in result.trial.point.items())
    score = f"{record.objective} {score_text(result)}" if result.is_ranked else result.status
    if result.error:
        score += f": {result.error}"
    console.say(
        " | ".join(filter(None, [f"trial {result.trial.number}", point, score])),
        "red" if result.error else None,
    )


def show_ranking(console: Console, record: SweepRecord, results: Sequence[TrialResult]) -> None:
    finished = [each for each in results if each.is_ranked]
    unranked = [each for each in results if not each.is_ranked]
    rows = [
        (
            str(rank) if each.is_ranked else "-",
            str(each.trial.number),
            *map(value_text, each.trial.point.values()),
            score_text(each) if each.is_ranked else each.status,
        )
        for rank, each in enumerate([*finished[:ROWS_SHOWN], *unranked[:ROWS_SHOWN]], 1)
    ]
    keys = results[0].trial.point
    console.say()
    console.table(("rank", "trial", *keys, record.objective), rows, text_columns=2 + len(keys))
    if len(rows) < len(results):
        console.say(f"and {len(results) - len(rows)} more in {folders.TRIALS}")
    for each in [each for each in results if each.error][:ROWS_SHOWN]:
        console.say(f"trial {each.trial.number}: {each.error}", "red")


def show_winner(console: Console, folder: Path, record: SweepRecord, winner: TrialResult, run: Path) -> None:
    metrics = read_metrics(run)
    console.say(f"\nThe best model is {folders.quoted(folder / folders.BEST)}, from {folders.quoted(run)}.")
    show_run_scores(console, metrics.model_dump(exclude_defaults=True))
    source = "out-of-fold predictions" if record.settings.folds else "validation rows"
    for sentence in metrics.tuning:
        console.say(f"As chosen on the {source}, {sentence}.")
    show_seed_spread(console, record, winner)
    console.say(f"Train it again with: {shlex.join(['stackfit', 'train', str(run / folders.CONFIG)])}")


def show_seed_spread(console: Console, record: SweepRecord, winner: TrialResult) -> None:
    """One seed's test score may be luck."""
    if record.settings.seeds and winner.test_spread:
        console.say(f"\nOn test, over the {len(winner.runs)} runs of trial {winner.trial.number}:")
        show_scores(console, "test", winner.test_spread)
