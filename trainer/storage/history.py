"""The record of a run's epochs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import polars as pl

from trainer.scores.metrics import Scores
from trainer.storage import folders
from trainer.storage.tables import write_table


class Epoch(TypedDict):
    epoch: int
    step: int
    lr: float
    train_loss: float
    monitored: float
    improved: bool
    validation: Scores
    seconds: float
    """Spent on training, without validation."""


def write_history(folder: Path, history: Sequence[Epoch]) -> None:
    """It is written whole each time, from what `last.ckpt` also holds, so it need not wait for the disk."""
    rows = [
        {"epoch": epoch["epoch"], "step": epoch["step"], "lr": epoch["lr"], "train_loss": epoch["train_loss"]}
        | {
            f"validation.{target}.{metric}": value
            for target, metrics in epoch["validation"].items()
            for metric, value in metrics.items()
        }
        | {"seconds": round(epoch["seconds"], 4)}
        for epoch in history
    ]
    write_table(folder / folders.HISTORY, [pl.DataFrame(rows, infer_schema_length=None)], durable=False)
