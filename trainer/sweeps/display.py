"""What a sweep says as it goes."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from trainer.display.console import Console
from trainer.display.summary import number, show_scores
from trainer.storage import folders
from trainer.sweeps.record import Record
from trainer.sweeps.standings import Standing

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


def score_text(standing: Standing) -> str:
    return number(standing.objective) + ("" if standing.spread is None else f" ± {number(standing.spread)}")


def show_start(console: Console, record: Record, total: int, ended: int) -> None:
    each = record.settings.runs_per_trial
    size = (
        f"{total} trials"
        + (f" of {each} runs each" if each > 1 else "")
        + (f", {ended} ended" if ended else "")
    )
    where = "through Hydra's launcher" if record.launcher else f"{record.workers} at a time"
    console.say(
        f"{'Search' if record.search_trials else 'Grid'} of {size}, {where}, by validation {record.objective}"
    )


def show_trial(console: Console, record: Record, standing: Standing) -> None:
    point = " ".join(f"{key}={value_text(value)}" for key, value in standing.trial.point.items())
    result = (
        f"{record.objective} {score_text(standing)}" if standing.is_ranked else f"failed: {standing.error}"
    )
    console.say(
        " | ".join(filter(None, [f"trial {standing.trial.number}", point, result])),
        None if standing.is_ranked else "red",
    )


def show_ranking(console: Console, record: Record, standings: Sequence[Standing]) -> None:
    finished = [each for each in standings if each.is_ranked]
    failed = [each for each in standings if not each.is_ranked]
    rows = [
        (
            str(rank) if each.is_ranked else "-",
            str(each.trial.number),
            *map(value_text, each.trial.point.values()),
            score_text(each) if each.is_ranked else "failed",
        )
        for rank, each in enumerate([*finished[:ROWS_SHOWN], *failed[:ROWS_SHOWN]], 1)
    ]
    keys = standings[0].trial.point
    console.say()
    console.table(("rank", "trial", *keys, record.objective), rows, text_columns=2 + len(keys))
    if len(rows) < len(standings):
        console.say(f"and {len(standings) - len(rows)} more in {folders.TRIALS}")
    for each in failed[:ROWS_SHOWN]:
        console.say(f"trial {each.trial.number}: {each.error}", "red")


def show_winner(console: Console, folder: Path, run: Path) -> None:
    results = json.loads((run / folders.METRICS).read_bytes())
    console.say(f"\nThe best model is {folders.quoted(folder / folders.BEST)}, from {folders.quoted(run)}.")
    if scores := {split: results[split] for split in ("validation", "test") if split in results}:
        show_scores(console, "split", scores)
    console.say(f"Train it again with: {shlex.join(['stackfit', 'train', str(run / folders.CONFIG)])}")
