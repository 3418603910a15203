"""The Lightning module: it moves the network between precomputing, training and inferring."""

import time
from collections.abc import Collection, Iterator
from typing import Any, Protocol

import pytorch_lightning as pl
import torch

from layers.environment import Mode, scoped_mode
from layers.runtime.heads import start_heads_at_priors
from layers.runtime.network import Network
from trainer.config.optimization import Position
from trainer.data.rows import Indices
from trainer.evaluation.importance import some_rows
from trainer.evaluation.inference import InferenceBatches, Predictor
from trainer.evaluation.scoring import Evaluation, tune
from trainer.job import Job
from trainer.samplers.base import sampler_for
from trainer.storage.history import Epoch
from trainer.tasks.monitor import Monitor
from trainer.training.distributed import Distributed
from trainer.training.optimizer import State
from trainer.training.progress import Progress
from trainer.training.update import Updater

STEPS_PER_CALL = 64
"""Optimizer steps in one Lightning step, whose own cost can exceed that of a small network. No result depends on it."""
TUNING_ROWS = 2000
"""Without validation rows, this many training rows choose what tasks take from predictions."""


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
        distributed: Distributed,
        progress: Progress,
        listener: Listener,
        optimizer_state: State,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network = network
        self.job = job
        self.distributed = distributed
        self.progress = progress
        self.listener = listener
        train = job.config.train
        self.monitor = Monitor(train.monitor)
        self.sampler = sampler_for(job.dataset.splits["train"])
        self.rows_per_step = job.batch_size * train.accumulate
        self.steps_per_epoch = self.sampler.steps_per_epoch(self.rows_per_step)
        self._optimizer_state = optimizer_state
        self._validation: Evaluation | None = None
        self._clock = 0.0

    def precompute(self, keep: Collection[str] = ()) -> None:
        """Set what the training rows decide before the first epoch, but for the layers in `keep`."""
        with scoped_mode(self.network, Mode.PRECOMPUTING):
            self.network.precompute(InferenceBatches(self.sampler.split, self.network.device), keep)
            start_heads_at_priors(self.network, keep)

    def configure_optimizers(self) -> None:
        if (
            not self.distributed.is_alone
        ):  # machines of different kinds can round what they precompute differently
            self.network.restore(self.distributed.gathered(self.network.snapshot())[0])
        self.updater = Updater(self.network, self.job, self.distributed)
        self.updater.optimizer.load_state(self._optimizer_state)

    def train_dataloader(self) -> "_RemainingSteps":
        return _RemainingSteps(self)

    def val_dataloader(self) -> "_ValidationRows":
        validation = self.job.dataset.splits.get("validation")
        return _ValidationRows(Predictor(self.network, validation).chunk_indices() if validation else [])

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Batches are row numbers until a step gathers them."""
        return batch

    def on_train_epoch_start(self) -> None:
        self._clock = time.perf_counter()

    def training_step(self, steps: "_StepRows") -> None:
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
        position = Position(step, self.steps_per_epoch, self.job.epochs, improved)
        return self.job.config.optimizer.lr * self.job.config.schedule.factor(position)

    def on_validation_epoch_start(self) -> None:
        if validation := self.job.dataset.splits.get("validation"):
            tune(self.network, validation)
            self._validation = Evaluation(self.network, validation)

    def validation_step(self, indices: Indices) -> None:
        assert self._validation is not None
        self._validation.add(self._validation.predictor.infer(indices, must_be_finite=True))

    def on_train_epoch_end(self) -> None:
        """After validation, in which every rank has scored every row. All go by the leader's figures."""
        progress, scores = self.progress, {}
        if self._validation is None:
            tune(self.network, some_rows(self.sampler.split, TUNING_ROWS), is_held_out=False)
        else:
            scores, self._validation = self.distributed.gathered(self._validation.scores)[0], None
        epoch = progress.close_epoch(
            lr=self._learning_rate(progress.step - 1, [epoch["improved"] for epoch in progress.history]),
            rows=len(self.sampler),
            scores=scores,
            monitored=self.monitor.value(scores, self.job.graph),
            monitor=self.monitor,
        )
        if epoch["improved"]:
            progress.best_weights = self.network.snapshot()
        self.trainer.should_stop = progress.is_finished(self.job.epochs, self.job.config.train.patience)
        self.listener.after_epoch(epoch, self.trainer.should_stop)


class _StepRows:
    """The rows of some optimizer steps, wrapped so that Lightning does not search them for tensors."""

    def __init__(self, rows: list[Indices]) -> None:
        self.rows = rows


class _RemainingSteps:
    def __init__(self, module: NetworkModule) -> None:
        self.module = module

    def __iter__(self) -> Iterator[_StepRows]:
        module, finished_epochs = self.module, len(self.module.progress.history)
        steps = module.sampler.epoch(module.rows_per_step, module.job.config.train.seed, finished_epochs + 1)
        steps = steps[module.progress.step - finished_epochs * module.steps_per_epoch :]
        # With no step left there is still one call, or Lightning would skip the epoch's validation.
        for start in range(0, max(len(steps), 1), STEPS_PER_CALL):
            yield _StepRows(steps[start : start + STEPS_PER_CALL])


class _ValidationRows:
    """Not a list, which Lightning would take for several loaders."""

    def __init__(self, batches: list[Indices]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Indices]:
        return iter(self.batches)
