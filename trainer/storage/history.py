"""The figures that a run leaves in its folder: a row for each epoch, and its final scores."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import polars as pl
from pydantic import BaseModel

from layers.errors import InputError
from trainer.scores.metrics import Scores
from trainer.storage import folders
from trainer.storage.table_writer import write_table


class Epoch(TypedDict):
    """The figures of one finished epoch."""

    epoch: int
    step: int
    lr: float
    train_loss: float
    monitored: float
    improved: bool
    validation: Scores
    seconds: float
    """The seconds that the epoch's training took, without its validation."""


def write_history(folder: Path, history: Sequence[Epoch]) -> None:
    """Write the whole of `history.csv` anew. `last.ckpt` holds the same figures, so this does not wait for the disk."""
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
    # The first epoch decides the columns, so that what reads the file finds the same ones after any resumption.
    table = pl.DataFrame(rows, infer_schema_length=None)[list(rows[0])]
    write_table(folder / folders.HISTORY, [table], durable=False)


def read_history(path: Path) -> pl.DataFrame | None:
    """Read a `history.csv`, or give `None` if it is missing or is not one that `write_history` wrote."""
    try:
        history = pl.read_csv(path.read_bytes(), infer_schema=False).cast(pl.Float64)
    except (OSError, pl.exceptions.PolarsError):
        return None
    if history.is_empty() or not {"epoch", "step", "train_loss"} <= set(history.columns):
        return None
    return history if history["epoch"].to_list() == list(range(1, len(history) + 1)) else None


class StoredScores(BaseModel):
    """The scores in a `metrics.json`, of a finished run or of a sweep's ensemble."""

    validation: Scores = {}
    test: Scores = {}
    baseline: dict[str, Scores] = {}
    tuning: list[str] = []


class StoredMetrics(StoredScores):
    """What a sweep reads from the `metrics.json` of a finished run."""

    best_epoch: int


M = TypeVar("M", bound=StoredScores)


def read_metrics(folder: Path) -> StoredMetrics:
    return _read(folder / folders.METRICS, StoredMetrics)


def read_ensemble_metrics(folder: Path) -> dict[str, Any]:
    return _read(folder / folders.METRICS, StoredScores).model_dump(exclude_defaults=True)


def _read(path: Path, kind: type[M]) -> M:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        fix = "delete it, and `stackfit resume` writes it again"
        raise InputError(f"{path} is damaged, or is not the file that its run wrote", fix=fix) from None
