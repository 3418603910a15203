"""The checkpoint file: plain data and tensors, which `torch.load(weights_only=True)` reads."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

from layers.errors import InputError
from trainer.config.run import NetworkConfig
from trainer.config.whereabouts import Whereabouts, list_stored_paths
from trainer.dataset.encoding import Encoding
from trainer.dataset.summary import Summary
from trainer.storage import atomic, folders
from trainer.storage.description import FORMAT, Description, describe, make_foreign_error, parse_stored
from trainer.storage.folders import FIXED_WEIGHTS
from trainer.storage.upgrade import VERSION, upgrade

Snapshot = dict[str, dict[str, torch.Tensor]]


class StoredMember(NamedTuple):
    """One network of an ensemble."""

    network: NetworkConfig
    encoding: int
    """The index of its encoding among the `members` of the ensemble's."""
    weights: Snapshot
    share: float


@dataclass(frozen=True)
class StoredEnsemble:
    """The networks whose predictions a model averages. The first is also the checkpoint's own network."""

    encoding: Encoding
    members: Sequence[StoredMember]
    tuned: Mapping[str, Mapping[str, float | list[float]]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        members = [each._asdict() | {"network": each.network.to_dict()} for each in self.members]
        return {"encoding": self.encoding.to_dict(), "members": members, "tuned": dict(self.tuned)}

    @classmethod
    def parse(cls, content: dict[str, Any], path: Path) -> Self:
        encoding = parse_stored(Encoding, content["encoding"], path)
        members = [
            StoredMember(**each | {"network": parse_stored(NetworkConfig, each["network"], path)})
            for each in content["members"]
        ]
        return cls(encoding, members, content["tuned"])


@dataclass(frozen=True)
class Checkpoint(Description):
    """A network's weights, with all that is needed to use them."""

    weights: Snapshot
    epoch: int
    """How many epochs were finished when the weights were taken."""
    data_digest: str
    training: dict[str, Any] | None = None
    """All that resuming needs besides the weights. Only `last.ckpt` has it."""
    code_digests: Mapping[str, str] = field(default_factory=dict)
    """The digest of each of the user's own source files, as it was in training."""
    summary: Summary | None = None
    """What the training data and the scores were like. A run adds it to `best.ckpt` when it ends."""
    ensemble: StoredEnsemble | None = None

    def describe_weights(self) -> str:
        """Say which weights these are, as in "scored with the weights of epoch 3"."""
        if self.ensemble is None:
            return f"the weights of epoch {self.epoch}"
        return f"an ensemble of {len(self.ensemble.members)} networks"

    def write(self, path: Path, without: Snapshot | None = None) -> None:
        """Write the checkpoint to `path`, leaving out the tensors in `without`.

        `write_fixed` must have saved those tensors in the same folder.
        """
        config = self.config.model_copy(update={"plugins": []}).to_dict()
        content: dict[str, Any] = vars(self) | {"config": config, "encoding": self.encoding.to_dict()}
        content["summary"] = self.summary and self.summary.to_dict()
        content["ensemble"] = self.ensemble and self.ensemble.to_dict()
        content["whereabouts"] = Whereabouts.of(list_stored_paths(config), folders.home_of(path)).to_dict()
        if without:
            content = _change_weights(
                content, lambda layer, own: {k: v for k, v in own.items() if k not in without.get(layer, {})}
            )
            content["needs"] = FIXED_WEIGHTS
        _save({"format": FORMAT, "format_version": VERSION, **content}, path)

    def save_as(self, path: Path) -> None:
        """Write to a path that the user names. Only a checkpoint that is not a run's own file is replaced."""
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
            content = upgrade(content, path, make_foreign_error(path))
            if content.get("needs"):
                content = _add_fixed(content, path)
            rest = [content[key] for key in ("weights", "epoch", "data_digest", "training")]
            rest.append(dict(content.get("code_digests", {})))
            rest.append(content.get("summary") and parse_stored(Summary, content["summary"], path))
            rest.append(content.get("ensemble") and StoredEnsemble.parse(content["ensemble"], path))
        except InputError:
            raise
        except Exception:  # what torch raises depends on what it meets
            raise make_foreign_error(path) from None
        return cls(described.config, described.encoding, *rest)


def write_fixed(weights: Snapshot, folder: Path) -> None:
    """Write frozen weights to a file of their own, so that checkpoints saved during training can leave them out."""
    _save(weights, folder / FIXED_WEIGHTS)


def _save(content: object, path: Path) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as an internal error
    torch.save(content, buffer)
    atomic.write(path, buffer.getvalue())


def _add_fixed(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """A checkpoint's content, with the frozen weights from the file beside it put back."""
    if not path.with_name(FIXED_WEIGHTS).is_file():
        problem = f"{path} was saved in the middle of a run, and its frozen weights are in that run's {FIXED_WEIGHTS}"
        raise InputError(problem, fix="put that file beside it, or use the checkpoint of the ended run")
    fixed = torch.load(path.with_name(FIXED_WEIGHTS), map_location="cpu", weights_only=True)
    return _change_weights(content, lambda layer, own: own | fixed.get(layer, {}))


def _change_weights(
    content: dict[str, Any], change: Callable[[str, dict[str, Any]], object]
) -> dict[str, Any]:
    """Copy a checkpoint's content, applying `change` to each layer's tensors in the latest and the best weights."""

    def changed(weights: Snapshot) -> dict[str, object]:
        return {layer: change(layer, own) for layer, own in weights.items()}

    training = content["training"]
    best = training and training | {"best_weights": changed(training["best_weights"])}
    return content | {"weights": changed(content["weights"]), "training": best}
