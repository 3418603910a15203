"""The program: command line, config, data, training, checkpoints and evaluation."""

from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainer.evaluation.model import Model

__all__ = ["load"]


def load(path: str | PathLike[str], engine: str | None = None) -> "Model":
    """Open a checkpoint, or a run folder's `best.ckpt`, for `predict` and `evaluate`."""
    from pathlib import Path

    from trainer.evaluation.model import Model

    return Model.open(Path(path), [f"engine={engine}"] if engine else [])
