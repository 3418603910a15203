"""The program: command line, config, data, training, checkpoints and evaluation."""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainer.inference.model import Model

__all__ = ["load"]


def load(
    path: str | PathLike[str], engine: str | None = None, allow: Iterable[str] = (), device: str = "auto"
) -> "Model":
    """Open a checkpoint, or a run folder's `best.ckpt`, for `predict` and `evaluate`."""
    import stackfit

    return stackfit.load(path, device, engine, allow)
