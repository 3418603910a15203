"""The checkpoint file: plain data and tensors, which `torch.load(weights_only=True)` reads."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from layers.errors import InputError
from trainer.config.run import RunConfig
from trainer.data.encoding import Encoding
from trainer.storage import atomic

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = "stackfit"
VERSION = 1

Snapshot = dict[str, dict[str, "Tensor"]]


@dataclass(frozen=True)
class Checkpoint:
    config: RunConfig
    """With every layer and option spelt out, so that no later default can change it."""
    encoding: Encoding
    weights: Snapshot
    epoch: int
    """The finished epochs behind these weights."""
    data_digest: str
    training: dict[str, Any] | None = None
    """In `last.ckpt`: all else that resuming needs."""

    def write(self, path: Path) -> None:
        import torch

        config = self.config.model_copy(update={"plugins": []}).to_dict()
        content = vars(self) | {"config": config, "encoding": self.encoding.to_dict()}
        buffer = io.BytesIO()  # torch would report a full disk as an internal error
        torch.save({"format": FORMAT, "format_version": VERSION, **content}, buffer)
        atomic.write(path, buffer.getvalue())

    @classmethod
    def read(cls, path: Path) -> Self:
        content = _verified_content(path)
        try:
            config, encoding = RunConfig.parse(content["config"]), Encoding.parse(content["encoding"])
            return cls(
                config, encoding, *(content[key] for key in ("weights", "epoch", "data_digest", "training"))
            )
        except KeyError as error:
            raise _refusal(path, f"lacks its {error}", "use another copy") from None
        except InputError as error:
            mistake = error.mistakes[0]
            is_plugin = mistake.key[-1:] == ("type",) and mistake.key[0] == "network"
            fix = "name its plug-in with --plugin FILE, or install it" if is_plugin else "upgrade stackfit"
            raise _refusal(path, f"cannot be used: {mistake.problem}", fix) from None


def checkpoint_path(model: Path) -> Path:
    """A folder stands for its best checkpoint."""
    path = model / "best.ckpt" if model.is_dir() else model
    if not path.is_file():
        raise InputError(f"there is no checkpoint {path}", fix="name a checkpoint, or the folder of a run")
    return path


def _verified_content(path: Path) -> dict[str, Any]:
    import torch

    data = io.BytesIO(path.read_bytes())
    # Damaged bytes can make either reader raise nearly anything.
    try:
        is_whole = zipfile.ZipFile(data).testzip() is None  # torch does not look at the checksums
    except Exception:
        is_whole = False
    if not is_whole:
        raise _refusal(
            path,
            "is damaged, cut short, or not a checkpoint",
            "use another copy, or the run's other checkpoint",
        )
    try:
        data.seek(0)
        content = torch.load(data, map_location="cpu", weights_only=True)
    except Exception:
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise _refusal(
            path,
            "is not a stackfit checkpoint, which holds only plain data and tensors",
            "use one that `stackfit train` wrote",
        )
    if content.get("format_version") != VERSION:
        problem = f"has format {content.get('format_version')}, newer than the format {VERSION} that this release reads"
        raise _refusal(path, problem, "upgrade stackfit")
    return content


def _refusal(path: Path, problem: str, fix: str) -> InputError:
    return InputError(f"{path} {problem}", fix=fix)
