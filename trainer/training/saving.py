"""Keeping a run's checkpoints up to date, and restoring the training state from them, so that resuming is exact."""

import io
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from lightning_utilities.core.apply_func import apply_to_collection
from torch import Tensor

from layers.runtime.network import Network
from layers.user_code.spec import Code
from trainer.errors import Interrupted, RunError
from trainer.storage import folders
from trainer.storage.checkpoint import Checkpoint, Snapshot, write_fixed
from trainer.terminal.console import Console
from trainer.training.callbacks import RunCallback, StopRequest
from trainer.training.module import NetworkModule
from trainer.training.optimizers import collect_state_by_name, load_state_by_name
from trainer.training.schedules import FormulaSchedule

SAVE_GAP = 1.0
"""The fewest seconds between the saves of two epochs, so that short epochs do not each wait for the disk."""


class Saver(RunCallback):
    """Writes `last.ckpt`, `best.ckpt` and the checkpoints of `train.keep_epochs`.

    After a signal, it stops the run at a point from which it can resume exactly.
    """

    def __init__(self, folder: Path, console: Console, stop: StopRequest, last: Checkpoint | None) -> None:
        self.folder = folder
        self.console = console
        self.stop = stop
        self.stored = last.training if last else None
        self.best_weights: Snapshot = self.stored["best_weights"] if self.stored else {}
        self.saved_best = 0
        """The epoch in `best.ckpt`, if this process has written it."""
        self._saved_at = time.monotonic()
        self._steps_per_epoch = 0
        self._fixed: Snapshot = {}
        """The frozen pretrained weights. They lie in a file of their own until the run ends, so that saves need not
        write them.
        """

    def on_fit_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._steps_per_epoch = pl_module.data.job.steps_per_epoch
        if trainer.is_global_zero and not pl_module.own_callbacks:  # which may unfreeze them
            self._fixed = _collect_fixed_weights(pl_module.network)
            if self._fixed:
                write_fixed(self._fixed, self.folder)
        if self.stored is not None:
            _restore(pl_module, self.stored)
            self.stored = None

    def after_step(self, trainer: pl.Trainer, module: NetworkModule) -> None:
        """Save if that is due. After an epoch's last step, saving waits for the end of the validation."""
        if module.progress.steps_in_epoch < self._steps_per_epoch and not trainer.should_stop:
            self._save_if_due(module, module.config.train.checkpoint_every)

    def after_epoch(self, trainer: pl.Trainer, module: NetworkModule) -> None:
        epoch, train = module.progress.history[-1], module.config.train
        if epoch["improved"]:
            self.best_weights = module.scored_weights()
            if (
                module.own_callbacks
            ):  # a snapshot shares the frozen published weights, which they may yet thaw
                self.best_weights = apply_to_collection(self.best_weights, Tensor, Tensor.clone)
        if train.keep_epochs and trainer.is_global_zero:
            number = epoch["epoch"]
            module.checkpoint(module.scored_weights(), number).write(self.folder / folders.kept_epoch(number))
            if train.keep_epochs is not True:
                (self.folder / folders.kept_epoch(number - train.keep_epochs)).unlink(missing_ok=True)
        is_urgent = trainer.should_stop or epoch["epoch"] == 1
        self._save_if_due(module, 0 if is_urgent else min(SAVE_GAP, train.checkpoint_every))

    def on_train_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if not pl_module.progress.best_number and trainer.is_global_zero:
            self.close(pl_module)
        pl_module.progress.require_best()

    def _save_if_due(self, module: NetworkModule, gap: float) -> None:
        stopping = module.distributed.largest(self.stop.signal_number)
        if (stopping or time.monotonic() - self._saved_at >= gap) and module.global_rank == 0:
            training = _collect_training_state(module) | {"best_weights": self.best_weights}
            last = module.checkpoint(module.network.snapshot(), len(module.progress.history), training)
            last.write(self.folder / folders.LAST, self._fixed)
            self._save_best(module)
            self._saved_at = time.monotonic()
        if stopping:
            if module.global_rank == 0:
                self.close(module)
            self.console.say(
                f"Stopped and saved. Continue with: stackfit resume {folders.quoted(self.folder)}"
            )
            raise Interrupted(stopping)

    def save_untrained(self, module: NetworkModule) -> None:
        """Write `last.ckpt` for a network that takes no steps, and so has no optimizer. `close` adds `best.ckpt`."""
        self.best_weights = module.network.snapshot()
        training = module.training_state() | {"optimizer": {}, "own": {}, "best_weights": self.best_weights}
        module.checkpoint(self.best_weights, 1, training).write(self.folder / folders.LAST)

    def close(self, module: NetworkModule) -> None:
        """Bring `best.ckpt` up to date, and put any frozen weights back into both checkpoints, so that each stands
        alone.
        """
        self._save_best(module)
        if (self.folder / folders.FIXED_WEIGHTS).exists():
            for path in (self.folder / folders.BEST, self.folder / folders.LAST):
                if path.exists():
                    Checkpoint.read(path).write(path)
            (self.folder / folders.FIXED_WEIGHTS).unlink()
        self._fixed = {}

    def _save_best(self, module: NetworkModule) -> None:
        progress = module.progress
        if self.saved_best != progress.best_number:
            module.checkpoint(self.best_weights, progress.best_number).write(
                self.folder / folders.BEST, self._fixed
            )
            self.saved_best = progress.best_number


def _collect_fixed_weights(network: Network) -> Snapshot:
    fixed = {
        node.name: {
            name: t.detach().cpu()
            for name, t in network.weights(node.name).items()
            if network.is_fixed(node.name, name, t)
        }
        for node in network.graph.owners
    }
    return {layer: own for layer, own in fixed.items() if own}


def _collect_training_state(module: NetworkModule) -> dict[str, Any]:
    """All that `last.ckpt` holds for resuming, other than the latest and the best weights."""
    own = {f"callbacks.{name}": callback.state_dict() for name, callback in module.own_callbacks.items()}
    groups = module.optimizer.state_dict()["param_groups"]
    if module.own_callbacks or any(
        isinstance(each, Code) for each in (module.config.optimizer, module.config.schedule)
    ):
        own["optimizer"] = {
            "groups": groups,
            "state": collect_state_by_name(module.optimizer, module.network),
        }
        own["schedule"] = module.schedule.state_dict()
    state = {} if own else collect_state_by_name(module.optimizer, module.network)
    packed = {setting: _pack(setting, value) for setting, value in own.items()}
    whole: dict[str, Any] = apply_to_collection(
        module.training_state() | {"optimizer": state}, Tensor, Tensor.cpu
    )
    return whole | {"own": packed}


def _restore(module: NetworkModule, stored: Mapping[str, Any]) -> None:
    """Load a checkpoint's training state into the module's new optimizer and schedule, its callbacks and its data."""
    own = {setting: _unpack(setting, packed) for setting, packed in stored["own"].items()}
    module.prepare_fit()
    optimizer, progress = module.optimizer, module.progress
    state = own["optimizer"]["state"] if own else stored["optimizer"]
    load_state_by_name(optimizer, module.network, state)
    if own:
        for group, former in zip(optimizer.param_groups, own["optimizer"]["groups"], strict=True):
            group.update({key: value for key, value in former.items() if key != "params"})
        module.schedule.load_state_dict(own["schedule"])
    elif isinstance(module.schedule, FormulaSchedule):
        improved = [epoch["improved"] for epoch in progress.list_passes()]
        module.schedule.load_state_dict({"steps": progress.step, "improved": improved})
    for name, callback in module.own_callbacks.items():
        if own[f"callbacks.{name}"]:
            callback.load_state_dict(own[f"callbacks.{name}"])
    module.data.load_state_dict({"epoch": len(progress.history), "taken": progress.steps_in_epoch})


def _pack(setting: str, state: object) -> Tensor:
    """Serialise the state of a user's object into a tensor of bytes.

    The rest of the checkpoint can then be loaded whatever that state contains.
    """
    buffer = io.BytesIO()
    try:
        torch.save(apply_to_collection(state, np.generic, lambda number: number.item()), buffer)
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except Exception:  # pickling can fail in any way
        problem = f"the state of `{setting}` holds Python objects, which a checkpoint cannot keep safely"
        raise RunError(
            problem, "let its `state_dict` give only tensors, numbers, text, lists and mappings"
        ) from None
    return torch.frombuffer(bytearray(buffer.getvalue()), dtype=torch.uint8)


def _unpack(setting: str, packed: Tensor) -> Any:
    try:
        return torch.load(io.BytesIO(packed.numpy().tobytes()), map_location="cpu", weights_only=True)
    except Exception:  # what torch raises depends on what it meets
        raise RunError(
            f"the stored state of `{setting}` is not plain data", "use another copy of the run"
        ) from None
