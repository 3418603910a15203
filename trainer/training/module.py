"""The Lightning module that precomputes, trains and saves a network."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.runtime.heads import start_heads_at_priors
from trainer.config.code_digests import digest_code
from trainer.config.run import RunConfig
from trainer.data.rows import Split
from trainer.dataset.encoding import Encoding
from trainer.evaluation.tuning import tune
from trainer.inference.predictor import InferenceBatches, make_batch
from trainer.job import Job
from trainer.job.checks import check_memory
from trainer.scores.metrics import Scores
from trainer.storage.checkpoint import Checkpoint, Snapshot
from trainer.storage.folders import checkpoint_path
from trainer.terminal.console import Console
from trainer.training.averaging import MovingAverage, collect_tracked_tensors
from trainer.training.callbacks import TunedProcess, own_callbacks
from trainer.training.datamodule import TrainingBatch
from trainer.training.distributed import Distributed
from trainer.training.engine_choice import EngineChoice, settle_engines
from trainer.training.gradients import NativeGradients
from trainer.training.loss import StepLoss
from trainer.training.mps import leave_mps
from trainer.training.optimizers import LAYER_SCALE, collect_trainable_weights
from trainer.training.optimizing import OptimizingModule
from trainer.training.own_augmentation import build_own_changes
from trainer.training.progress import Stopwatch
from trainer.training.rate_search import adapt_finders, set_up_search_loop
from trainer.training.stored_outputs import add_stored_outputs
from trainer.training.thawing import Thawing, restore_groups
from trainer.training.transfer import transfer

if TYPE_CHECKING:
    from trainer.training.fast_steps import FastEpoch

log = logging.getLogger("stackfit")

TUNING_ROWS = 2000
"""Without validation rows, thresholds and intervals are tuned on this many training rows."""


class NetworkModule(OptimizingModule):
    """A run as a Lightning module, to be fitted with a `DataModule`.

    The run's settings decide everything that is not an argument of Lightning's `Trainer`.
    """

    def __init__(
        self,
        config: RunConfig | dict[str, Any],
        encoding: Encoding | dict[str, Any],
        data_digest: str,
        local_rank: int = 0,
    ) -> None:
        super().__init__(RunConfig.parse(config), Encoding.parse(encoding), local_rank)
        self.data_digest = data_digest
        self.is_precomputed = False
        self.register_load_state_dict_post_hook(_mark_precomputed)
        # The user's code is found here, since later it may no longer be allowed.
        self.code_digests = digest_code(self.config.to_dict())
        self.own_callbacks = own_callbacks(self.config)
        self._own_changes = build_own_changes(self.config, self.encoding, self.network.graph)
        self.transfer_notes: list[str] = []
        self.report_step: Callable[[int, float, float], None] | None = None
        """If set, it gets each optimizer step's number, loss and learning rate, in place of the trainer's loggers."""
        self.native_gradients: NativeGradients | None = None
        self.is_resuming = False
        """Whether a fit is about to go on from a stored training state."""
        self._is_prepared = False
        self._is_searching = False
        self._engine_choice: EngineChoice | None = None
        self._transferred: set[str] = set()
        self._scores: Scores = {}
        self._unstepped: dict[int, tuple[TrainingBatch, float]] = {}
        self._stopwatch = Stopwatch()
        self.train()

    @classmethod
    def for_job(cls, job: Job, local_rank: int = 0) -> Self:
        """The module of a new run, which starts from the weights of `train.init_from` if it names any."""
        module = cls(job.config, job.dataset.encoding, job.dataset.digest, local_rank)
        module.progress.epochs_per_pass = job.epochs_per_pass
        if (device := module.network.device).type == "cuda":
            check_memory(job, torch.cuda.mem_get_info(device)[1], "the GPU")
        if (path := job.config.train.init_from) is not None:
            earlier = Checkpoint.read(checkpoint_path(Path(path)))
            module._transferred, module.transfer_notes = transfer(earlier, module.network)
        module.network.load_published(keep=module._transferred)
        return module

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the present weights as a checkpoint for `evaluate`, `predict`, `export` and `stackfit.load`.

        An existing file is replaced only if it is a checkpoint, and does not belong to a run.
        """
        if not self.is_precomputed:
            raise InputError("the module has not been fitted", fix="call `Trainer.fit` first")
        if self.global_rank == 0:
            self.checkpoint(self.scored_weights(), len(self.progress.history)).save_as(Path(path))

    def checkpoint(self, weights: Snapshot, epoch: int, training: dict[str, Any] | None = None) -> Checkpoint:
        return Checkpoint(
            self.config, self.encoding, weights, epoch, self.data_digest, training, self.code_digests
        )

    @contextmanager
    def searching(self) -> Iterator[None]:
        """Within the block, steps only try out learning rates. They are not counted or validated, and may diverge."""
        was_prepared = self._is_prepared
        self.prepare_fit()
        self._follow_callbacks()
        self._is_searching = True
        try:
            yield
        finally:
            self._is_searching, self._is_prepared = False, was_prepared
            self._stopwatch.lap()

    # Setting out

    def configure_callbacks(self) -> Sequence[pl.Callback]:
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        wanted = [each for each in self.own_callbacks.values() if each not in present]
        adapt_finders([*present, *wanted])
        return (
            wanted if any(isinstance(each, TunedProcess) for each in present) else [*wanted, TunedProcess()]
        )

    def setup(self, stage: str) -> None:
        leave_mps(self.trainer)
        used = self.network.graph.pruned()
        for node in self.network.graph.owners:
            if node.name not in used:  # DDP would wait for their gradients
                for tensor in self.network.weights(node.name).values():
                    tensor.requires_grad_(False)
        if stage == "fit":
            self._thawing = Thawing(self.network, self._make_optimizer)
            self._is_prepared = self._has_optimizer = False

    def engine_choice(self, job: Job) -> EngineChoice:
        if self._engine_choice is None:
            self._engine_choice = settle_engines(self.network, job)
        return self._engine_choice

    def precompute(self, split: Split) -> None:
        """Set the layers' statistics and the heads' biases from the training rows. Transferred layers keep theirs."""
        with scoped_mode(self.network, Mode.PRECOMPUTING):
            self.network.precompute(InferenceBatches(split, self.network.device), self._transferred)
            start_heads_at_priors(self.network, self._transferred)
        self.is_precomputed = True

    def on_fit_start(self) -> None:
        self.prepare_fit()
        self.is_resuming = False

    def prepare_fit(self) -> None:
        """Precompute, and make all that the steps need, once for each fit.

        Lightning calls its callbacks before the module, so one that takes steps or restores state calls this itself.
        """
        if self._is_prepared:
            return
        self._is_prepared = True
        network, world_size = self.network, self.trainer.world_size
        self.distributed = Distributed(world_size, network.device)
        has_native_steps = self.engine_choice(self.data.job).has_native_steps
        self.data.use(add_stored_outputs(self.data.job, network, Console()))
        if not self.is_precomputed:
            for note in self.transfer_notes:
                log.info(note)
            self.precompute(self.data.sampler.choose_statistics_samples())
        if world_size > 1:  # machines of different kinds can round what they precompute differently
            network.restore(self.distributed.gather(network.snapshot())[0])
        self.trainable = collect_trainable_weights(network)
        self._tracked = list(collect_tracked_tensors(network).values())
        self.loss = StepLoss(
            network, self.config, self.encoding, self.global_rank, world_size, self._own_changes
        )
        self.native_gradients = NativeGradients(self.loss, self.trainable) if has_native_steps else None
        if self.native_gradients is not None:  # its kernels are compiled before the clock starts
            self.native_gradients.program_for(
                make_batch(self.data.sampler.take(self.data.steps()[0][:2]), network.device)
            )
        if self.config.train.ema is not None and self.average is None:
            self.average = MovingAverage(network, self.config.train.ema)
        if self.is_resuming and self._stored_groups is not None:
            restore_groups(self.optimizer, network, self._stored_groups)

    # Training

    def on_train_start(self) -> None:
        if self._is_searching:
            set_up_search_loop(self.trainer)
        self._stopwatch.lap()

    def on_train_epoch_start(self) -> None:
        if self.average is not None:
            self.average.follow_network()
        self._stopwatch.lap()

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self._follow_callbacks()

    def _follow_callbacks(self) -> None:
        """Train the weights that require gradients now, whichever of them callbacks have thawed or frozen."""
        if self._thawing.follow(self.schedule):
            self.trainable = self._thawing.trainable
            if self.average is not None:
                self.average.follow_network()

    def on_after_backward(self) -> None:
        self._thawing.average_late_gradients(self.distributed)

    def training_step(self, batch: "TrainingBatch | FastEpoch", batch_idx: int = 0) -> Tensor | None:
        with scoped_mode(self.network, Mode.TRAINING):
            if not isinstance(batch, TrainingBatch):
                batch.run()
                return None
            if self.native_gradients is not None and self.native_gradients.is_current:
                loss = self.native_gradients.whole(batch)
            else:
                loss = self.loss.whole(batch, list(self.trainable.values()))
        self.log(
            "train/step_loss",
            self.record_loss(batch, loss.item()),
            prog_bar=True,
            logger=self.report_step is None and bool(self.trainer.loggers),
            batch_size=batch.whole.size,
        )
        return loss * self.trainer.world_size  # DDP averages the processes' parts, which must add up

    def record_loss(self, batch: TrainingBatch, part: float) -> float:
        """Sum this process's `part` of a step's loss with the other processes', note the sum, and give it.

        An optimizer may evaluate one step several times. Only the last loss is kept.
        """
        loss = self.distributed.combine(part, self._tracked)
        if not self._is_searching:
            self._unstepped[batch.number] = batch, loss
        return loss

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        gradients = [each.grad for each in self.trainable.values() if each.grad is not None]
        if self.trainer.scaler is None and gradients:  # with float16, the scaler skips a step that overflows
            factor = self.find_clipping_factor(torch.cat([each.flatten() for each in gradients]))
            if factor < 1:
                for gradient in gradients:
                    gradient.mul_(factor)
        self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def find_clipping_factor(self, gradient: Tensor) -> float:
        """The factor, at most 1, that brings the flat gradient's norm within `train.clip_norm`.

        Raises `NonFiniteError` if the loss or the gradient is not finite, before it can reach the weights.
        """
        norm, most = math.sqrt(gradient.dot(gradient).item()), self.config.train.clip_norm
        for batch, loss in self._unstepped.values():
            if not math.isfinite(loss + norm):
                with scoped_mode(self.network, Mode.TRAINING):
                    raise self.loss.explain_divergence(batch, loss, list(self.trainable.values()))
        return most / (norm + 1e-6) if most is not None and norm > most else 1.0

    def optimizer_step(self, *arguments: Any, **named: Any) -> None:
        if self._is_searching:  # the finder gives every group the same rate
            for group in self.optimizer.param_groups:
                group["lr"] *= group.get(LAYER_SCALE, 1)
        super().optimizer_step(*arguments, **named)
        if not self._is_searching:
            self.finish_step()

    def finish_step(self) -> None:
        """Count an optimizer step that was just taken, with its time and its loss, and update the moving average."""
        progress = self.progress
        progress.step += 1
        progress.seconds += self._stopwatch.lap()
        for batch, loss in self._unstepped.values():
            self.count_loss(batch, loss, progress.step, self.schedule.present_rate)
        self._unstepped.clear()
        if self.average is not None:
            self.average.update(progress.step)

    def count_loss(self, batch: TrainingBatch, loss: float, step: int, rate: float) -> None:
        """Add the loss of optimizer step number `step`, which was taken at `rate`, to the epoch's, and report it."""
        self.progress.loss_sum += loss * batch.whole.size
        if self.report_step is not None:
            self.report_step(step, loss, rate)

    def on_validation_epoch_end(self) -> None:
        scores = self._close_evaluation("validation")
        if self._validates_an_epoch:
            self._scores = self.distributed.gather(scores)[0]  # every process goes by the leader's figures

    def on_train_epoch_end(self) -> None:
        """Record the epoch in the history and tell the schedule. Lightning calls this after any validation."""
        if self._is_searching:
            return
        data, scores = self.data, self._scores
        self._scores = {}
        if "validation" not in data.job.dataset.splits:
            with self._using_average():
                tune(
                    self.network,
                    data.job.dataset.splits["train"].draw(TUNING_ROWS),
                    self.config.train.tuned,
                    is_held_out=False,
                )
        epoch = self.progress.close_epoch(
            lr=self.schedule.used_rate,
            rows=data.samples_taken(),
            scores=scores,
            monitored=self.monitor.compute(scores, self.network.graph),
            monitor=self.monitor,
        )
        if not len(self.progress.history) % self.progress.epochs_per_pass:
            self.schedule.end_epoch(self.progress.list_passes())
        self._log_figures({"train/loss": epoch["train_loss"]})

    # Lightning's own checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        described = {"config": self.config.to_dict(), "encoding": self.encoding.to_dict()}
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = described | {"data_digest": self.data_digest}
        checkpoint["stackfit"] = self.training_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not self._is_searching:  # a search has changed none of it
            self.load_training_state(checkpoint["stackfit"])
            self.is_resuming = self._trainer is not None and self.trainer.state.fn == "fit"

    def load_training_state(self, state: Mapping[str, Any]) -> None:
        super().load_training_state(state)
        self.is_precomputed = self.is_resuming = True


def _mark_precomputed(module: NetworkModule, incompatible_keys: object) -> None:
    module.is_precomputed = True
