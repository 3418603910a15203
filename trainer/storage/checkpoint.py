"""The checkpoint file: plain data and tensors, which `torch.load(weights_only=True)` reads."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from layers.errors import InputError
from trainer.storage import atomic, folders
from trainer.storage.description import FORMAT, Description, describe, foreign
from trainer.storage.upgrade import VERSION, upgrade

Snapshot = dict[str, dict[str, torch.Tensor]]


@dataclass(frozen=True)
class Checkpoint(Description):
    weights: Snapshot
    epoch: int
    """The finished epochs behind these weights."""
    data_digest: str
    training: dict[str, Any] | None = None
    """In `last.ckpt`: all else that resuming needs."""
    precomputed: bool = False
    """Whether `stackfit precompute` wrote it, and so may replace it."""

    def write(self, path: Path) -> None:
        config = self.config.model_copy(update={"plugins": []}).to_dict()
        content = vars(self) | {"config": config, "encoding": self.encoding.to_dict()}
        buffer = io.BytesIO()  # torch would report a full disk as an internal error
        torch.save({"format": FORMAT, "format_version": VERSION, **content}, buffer)
        atomic.write(path, buffer.getvalue())

    def save_as(self, path: Path) -> None:
        """Write to a path that the user names. It replaces only another checkpoint, and never that of a run."""
        if folders.is_own_file(path.name) and folders.holds_run(path.parent):
            raise InputError(f"{path} belongs to the run in its folder", fix="name another file")
        if path.is_dir():
            raise InputError(f"{path} is a folder", fix="name a file, such as model.ckpt")
        if path.exists() and path.stat().st_size:
            try:
                describe(path)
            except InputError:
                fix = "name another file, or delete this one first"
                raise InputError(f"{path} already holds something other than a checkpoint", fix=fix) from None
        self.write(path)

    @classmethod
    def read(cls, path: Path) -> Self:
        data = path.read_bytes()
        described = describe(path, data)
        try:
            content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            content = upgrade(content, path, foreign(path))
            rest = [content[key] for key in ("weights", "epoch", "data_digest", "training")]
            rest.append(content.get("precomputed", False))
        except Exception:  # what torch raises depends on what it meets
            raise foreign(path) from None
        return cls(described.config, described.encoding, *rest)
