"""The Lightning module: it moves the network between precomputing, training and inferring."""

import time
from collections.abc import Collection, Iterator
from typing import Any, Protocol

import pytorch_lightning as pl
import torch

from layers.environment import Mode, scoped_mode
from layers.errors import NonFiniteError
from layers.runtime.diagnostics import require_finite
from layers.runtime.network import Network
from layers.runtime.objective import start_heads_at_priors
from trainer.config.optimization import Position
from trainer.data.rows import Indices
from trainer.evaluation.batches import InferenceBatches, inference_rows, make_batch
from trainer.evaluation.scoring import Outputs, joined_outputs, score
from trainer.job import Job
from trainer.scores.monitor import Monitor
from trainer.storage.history import Epoch
from trainer.training.optimizer import State
from trainer.training.order import Order
from trainer.training.progress import Progress
from trainer.training.team import Team
from trainer.training.update import Updater

STEPS_PER_CALL = 64
"""Optimizer steps in one Lightning step, whose own cost can exceed that of a small network. No result depends on it."""


class Listener(Protocol):
    """Told of each point at which the run could be saved and later continued exactly."""

    def after_step(self) -> None: ...

    def after_epoch(self, epoch: Epoch, is_last: bool) -> None: ...


class NetworkModule(pl.LightningModule):
    """It keeps its own place in the run, in `progress`, since Lightning's resuming is not exact."""

    def __init__(
        self,
        network: Network,
        job: Job,
        team: Team,
        progress: Progress,
        listener: Listener,
        optimizer_state: State,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network = network
        self.job = job
        self.team = team
        self.progress = progress
        self.listener = listener
        train = job.config.train
        self.monitor = Monitor(train.monitor)
        self.order = Order(job.dataset.splits["train"], job.batch_size * train.accumulate, train.seed)
        self._optimizer_state = optimizer_state
        self._validation_outputs: list[Outputs] = []
        self._clock = 0.0

    def precompute(self, keep: Collection[str] = ()) -> None:
        """Set what the training rows decide before the first epoch, but for the layers in `keep`."""
        with scoped_mode(self.network, Mode.PRECOMPUTING):
            self.network.precompute(InferenceBatches(self.order.split, self.network.device), keep)
            start_heads_at_priors(self.network, keep)

    def configure_optimizers(self) -> None:
        if not self.team.is_alone:  # machines of different kinds can round what they precompute differently
            self.network.restore(self.team.gathered(self.network.snapshot())[0])
        self.updater = Updater(self.network, self.job, self.team)
        self.updater.optimizer.load_state(self._optimizer_state)

    def train_dataloader(self) -> "_RemainingSteps":
        return _RemainingSteps(self.order, self.progress)

    def val_dataloader(self) -> "_ValidationRows":
        validation = self.job.dataset.splits.get("validation")
        return _ValidationRows(inference_rows(validation) if validation else [])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Batches are row numbers until a step gathers them."""
        return batch

    def on_train_epoch_start(self) -> None:
        self._clock = time.perf_counter()

    def training_step(self, steps: "_Steps") -> None:
        progress, updater, clock = self.progress, self.updater, self._clock
        improved = [epoch["improved"] for epoch in progress.history]
        with scoped_mode(self.network, Mode.TRAINING):
            for rows, minibatches in zip(steps.rows, updater.minibatches(steps.rows), strict=True):
                loss = updater.update(
                    minibatches, progress.step, self._learning_rate(progress.step, improved)
                )
                before, clock = clock, time.perf_counter()
                progress.step += 1
                progress.loss_sum += loss * len(rows)
                progress.seconds += clock - before
                self.listener.after_step()
        self._clock = clock

    def _learning_rate(self, step: int, improved: list[bool]) -> float:
        position = Position(step, self.order.steps_per_epoch, self.job.epochs, improved)
        return self.job.config.optimizer.lr * self.job.config.schedule.factor(position)

    def validation_step(self, rows: Indices) -> None:
        batch = make_batch(self.job.dataset.splits["validation"].samples, rows, self.network.device)
        with scoped_mode(self.network, Mode.INFERRING):
            outputs = self.network.run(batch)
            if not all(output.isfinite().all() for output in outputs.values()):
                self.network.run(batch, require_finite)
                raise NonFiniteError("an output is not finite")
        self._validation_outputs.append(outputs)

    def on_train_epoch_end(self) -> None:
        """After validation, in which every rank has scored every row. All go by the leader's figures."""
        progress, scores = self.progress, {}
        if validation := self.job.dataset.splits.get("validation"):
            scores = self.team.gathered(
                score(self.network, validation, joined_outputs(self._validation_outputs))
            )[0]
        self._validation_outputs.clear()
        epoch = progress.close_epoch(
            lr=self._learning_rate(progress.step - 1, [epoch["improved"] for epoch in progress.history]),
            rows=len(self.order.split),
            scores=scores,
            monitored=self.monitor.value(scores, self.job.graph),
            monitor=self.monitor,
        )
        if epoch["improved"]:
            progress.best_weights = self.network.snapshot()
        self.trainer.should_stop = progress.is_finished(self.job.epochs, self.job.config.train.patience)
        self.listener.after_epoch(epoch, self.trainer.should_stop)


class _Steps:
    """The rows of some optimizer steps, wrapped so that Lightning does not search them for tensors."""

    def __init__(self, rows: list[Indices]) -> None:
        self.rows = rows


class _RemainingSteps:
    def __init__(self, order: Order, progress: Progress) -> None:
        self.order = order
        self.progress = progress

    def __iter__(self) -> Iterator[_Steps]:
        finished_epochs = len(self.progress.history)
        steps = self.order.steps(finished_epochs + 1)[
            self.progress.step - finished_epochs * self.order.steps_per_epoch :
        ]
        # With no step left there is still one call, or Lightning would skip the epoch's validation.
        for start in range(0, max(len(steps), 1), STEPS_PER_CALL):
            yield _Steps(steps[start : start + STEPS_PER_CALL])


class _ValidationRows:
    """Not a list, which Lightning would take for several loaders."""

    def __init__(self, batches: list[Indices]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Indices]:
        return iter(self.batches)
