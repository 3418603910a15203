"""The Lightning module: it moves the network between precomputing, training and inferring."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars
import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from layers.environment import Mode, scoped_mode
from layers.errors import InputError
from layers.runtime.feeding import Feed, Outputs
from layers.runtime.heads import start_heads_at_priors
from trainer.config.code_digests import digest_code
from trainer.config.run import RunConfig
from trainer.data.rows import Split
from trainer.dataset.encoding import Encoding
from trainer.evaluation.own_metrics import own_metrics
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.tuning import tune
from trainer.inference.hardware import make_network
from trainer.inference.prediction_frames import prediction_table
from trainer.inference.predictor import InferenceBatches, Predictor, make_batch
from trainer.job import Job, graph_of
from trainer.job.checks import check_memory
from trainer.scores.metrics import Scores
from trainer.storage.checkpoint import Checkpoint, Snapshot
from trainer.storage.folders import checkpoint_path
from trainer.tasks.monitor import Monitor
from trainer.terminal.console import Console
from trainer.training.averaging import MovingAverage, tracked_tensors
from trainer.training.callbacks import TunedProcess, own_callbacks
from trainer.training.datamodule import DataModule, InferenceBatch, TrainingBatch
from trainer.training.distributed import Distributed
from trainer.training.engine_choice import EngineChoice, settle_engines
from trainer.training.gradients import NativeGradients
from trainer.training.loss import StepLoss
from trainer.training.mps import leave_mps
from trainer.training.optimizers import OptimizerFactory, trainable_weights
from trainer.training.progress import Progress, Stopwatch
from trainer.training.schedules import ScheduleFactory
from trainer.training.stored_outputs import with_stored_outputs
from trainer.training.transfer import transfer

if TYPE_CHECKING:
    from trainer.training.fast_steps import FastEpoch

log = logging.getLogger("stackfit")

TUNING_ROWS = 2000
"""Without validation rows, this many training rows choose what tasks take from predictions."""


class NetworkModule(pl.LightningModule):
    """Fit it with a `DataModule`. The run's settings decide all but what belongs to the `Trainer`."""

    def __init__(
        self,
        config: RunConfig | dict[str, Any],
        encoding: Encoding | dict[str, Any],
        data_digest: str,
        local_rank: int = 0,
    ) -> None:
        super().__init__()
        self.config, self.encoding = RunConfig.parse(config), Encoding.parse(encoding)
        self.data_digest = data_digest
        self.network = make_network(graph_of(self.config, self.encoding), self.config.train, local_rank)
        self.monitor = Monitor.of(self.config.train)
        self.progress = Progress()
        self.average: MovingAverage | None = None
        self.is_precomputed = False
        self.logs_epochs = True
        """Whether each epoch's figures go to the trainer's loggers, and not only to its callbacks."""
        self.register_load_state_dict_post_hook(_mark_precomputed)
        # The user's code is found here, since later it may no longer be allowed.
        self.own_losses = self.network.own_losses
        self.code_digests = digest_code(self.config.to_dict())
        self.own_metrics = own_metrics(self.config.train)
        self.own_callbacks = own_callbacks(self.config)
        self._make_optimizer = OptimizerFactory(self.config.optimizer)
        self._make_schedule = ScheduleFactory(self.config, self.monitor.higher_is_better)
        self.transfer_notes: list[str] = []
        self.native_gradients: NativeGradients | None = None
        self._engine_choice: EngineChoice | None = None
        self._transferred: set[str] = set()
        self._evaluation: Evaluation | None = None
        self._predictor: Predictor | None = None
        self._scores: Scores = {}
        self._unstepped: dict[int, tuple[TrainingBatch, float]] = {}
        self._stopwatch = Stopwatch()
        self.train()

    @classmethod
    def for_job(cls, job: Job, local_rank: int = 0) -> Self:
        """For a new run, which starts from the weights of `train.init_from` if it names any."""
        module = cls(job.config, job.dataset.encoding, job.dataset.digest, local_rank)
        if (device := module.network.device).type == "cuda":
            check_memory(job, torch.cuda.mem_get_info(device)[1], "the GPU")
        if (path := job.config.train.init_from) is not None:
            earlier = Checkpoint.read(checkpoint_path(Path(path)))
            module._transferred, module.transfer_notes = transfer(earlier, module.network)
        module.network.load_published(keep=module._transferred)
        return module

    def forward(self, inputs: Feed, lengths: Feed | None = None) -> Outputs:
        outputs: Outputs = self.network(inputs, lengths)
        return outputs

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the present weights as a checkpoint for `evaluate`, `predict`, `export` and `stackfit.load`.

        It replaces only another checkpoint, and never that of a run.
        """
        if not self.is_precomputed:
            raise InputError("the module has not been fitted", fix="call `Trainer.fit` first")
        if self.global_rank == 0:
            self.checkpoint(self.scored_weights(), len(self.progress.history)).save_as(Path(path))

    def checkpoint(self, weights: Snapshot, epoch: int, training: dict[str, Any] | None = None) -> Checkpoint:
        return Checkpoint(
            self.config, self.encoding, weights, epoch, self.data_digest, training, self.code_digests
        )

    def scored_weights(self) -> Snapshot:
        """With `train.ema`, the average."""
        with self._averaged():
            return self.network.snapshot()

    @property
    def data(self) -> DataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, DataModule):
            raise InputError("the module needs its data module", fix="call `fit(module, datamodule=data)`")
        return data

    # Setting out

    def configure_callbacks(self) -> Sequence[pl.Callback]:
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        wanted = [each for each in self.own_callbacks.values() if each not in present]
        return (
            wanted if any(isinstance(each, TunedProcess) for each in present) else [*wanted, TunedProcess()]
        )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """The schedule spans the steps that the trainer is going to take."""
        job = self.data.job
        planned = self.trainer.estimated_stepping_batches if self.automatic_optimization else math.inf
        total = (
            job.total_steps
            if planned in (math.inf, -1)
            else min(planned, job.config.train.max_steps or planned)
        )
        per_epoch = math.ceil(job.steps_per_epoch / self.trainer.accumulate_grad_batches)
        self.optimizer = self._make_optimizer(self.network)
        self.schedule = self._make_schedule(self.optimizer, per_epoch, int(total))
        return {"optimizer": self.optimizer, "lr_scheduler": {"scheduler": self.schedule, "interval": "step"}}

    def setup(self, stage: str) -> None:
        leave_mps(self.trainer)
        used = self.network.graph.pruned()
        for node in self.network.graph.owners:
            if node.name not in used:  # DDP would wait for their gradients
                for tensor in self.network.weights(node.name).values():
                    tensor.requires_grad_(False)

    def engine_choice(self, job: Job) -> EngineChoice:
        if self._engine_choice is None:
            self._engine_choice = settle_engines(self.network, job)
        return self._engine_choice

    def precompute(self, split: Split) -> None:
        """Set what the training rows decide before the first epoch, but for layers from `train.init_from`."""
        with scoped_mode(self.network, Mode.PRECOMPUTING):
            self.network.precompute(InferenceBatches(split, self.network.device), self._transferred)
            start_heads_at_priors(self.network, self._transferred)
        self.is_precomputed = True

    def on_fit_start(self) -> None:
        network, world_size = self.network, self.trainer.world_size
        self.distributed = Distributed(world_size, network.device)
        has_native_steps = self.engine_choice(self.data.job).has_native_steps
        self.data.use(with_stored_outputs(self.data.job, network, Console()))
        if not self.is_precomputed:
            for note in self.transfer_notes:
                log.info(note)
            self.precompute(self.data.sampler.for_statistics())
        if world_size > 1:  # machines of different kinds can round what they precompute differently
            network.restore(self.distributed.gathered(network.snapshot())[0])
        self.trainable = trainable_weights(network)
        self._tracked = list(tracked_tensors(network).values())
        self.loss = StepLoss(network, self.config, self.encoding, self.global_rank, world_size)
        self.native_gradients = NativeGradients(self.loss, self.trainable) if has_native_steps else None
        if self.native_gradients is not None:  # its kernels are compiled before the clock starts
            self.native_gradients.program_for(
                make_batch(self.data.sampler.take(self.data.steps()[0][:2]), network.device)
            )
        if self.config.train.ema is not None and self.average is None:
            self.average = MovingAverage(network, self.config.train.ema)

    # Training

    def on_train_start(self) -> None:
        self._stopwatch.lap()

    def on_train_epoch_start(self) -> None:
        if self.average is not None:
            self.average.follow_network()
        self._stopwatch.lap()

    def training_step(self, batch: "TrainingBatch | FastEpoch", batch_idx: int = 0) -> Tensor | None:
        with scoped_mode(self.network, Mode.TRAINING):
            if not isinstance(batch, TrainingBatch):
                batch.run()
                return None
            if self.native_gradients is not None and self.native_gradients.is_current:
                loss = self.native_gradients.whole(batch)
            else:
                loss = self.loss.whole(
                    batch, [each for each in self.trainable.values() if each.requires_grad]
                )
        self.log(
            "train/step_loss",
            self.record_loss(batch, loss.item()),
            prog_bar=True,
            batch_size=batch.whole.size,
        )
        return loss * self.trainer.world_size  # DDP averages the processes' parts, which must add up

    def record_loss(self, batch: TrainingBatch, part: float) -> float:
        """Give the step's loss, from this process's part. An optimizer may ask for it several times."""
        loss = self.distributed.combine(part, self._tracked)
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
            factor = self.clipping_factor(torch.cat([each.flatten() for each in gradients]))
            if factor < 1:
                for gradient in gradients:
                    gradient.mul_(factor)
        self.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)

    def clipping_factor(self, gradient: Tensor) -> float:
        """For `train.clip_norm`. A loss or a gradient that is not finite is raised, before it reaches the weights."""
        norm, most = math.sqrt(gradient.dot(gradient).item()), self.config.train.clip_norm
        for batch, loss in self._unstepped.values():
            if not math.isfinite(loss + norm):
                with scoped_mode(self.network, Mode.TRAINING):
                    raise self.loss.divergence(batch, loss, list(self.trainable.values()))
        return most / (norm + 1e-6) if most is not None and norm > most else 1.0

    def optimizer_step(self, *arguments: Any, **named: Any) -> None:
        super().optimizer_step(*arguments, **named)
        self.finish_step()

    def finish_step(self) -> None:
        progress = self.progress
        progress.step += 1
        progress.seconds += self._stopwatch.lap()
        for batch, loss in self._unstepped.values():
            progress.loss_sum += loss * batch.whole.size
        self._unstepped.clear()
        if self.average is not None:
            self.average.update(progress.step)

    def on_train_epoch_end(self) -> None:
        """After validation, if there was any."""
        data, scores, self._scores = self.data, self._scores, {}
        if "validation" not in data.job.dataset.splits:
            with self._averaged():
                tune(
                    self.network,
                    data.sampler.split.drawn(TUNING_ROWS),
                    self.config.train.tuned,
                    is_held_out=False,
                )
        epoch = self.progress.close_epoch(
            lr=self.schedule.used_rate,
            rows=data.samples_taken(),
            scores=scores,
            monitored=self.monitor.value(scores, self.network.graph),
            monitor=self.monitor,
        )
        self.schedule.end_epoch(self.progress.history)
        self._log_figures({"train/loss": epoch["train_loss"]})

    # Inferring

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def _swap_average(self) -> None:
        if self.average is not None and self.progress.step:
            self.average.swap()

    def on_validation_epoch_start(self) -> None:
        self._swap_average()

    def validation_step(self, batch: InferenceBatch, batch_idx: int = 0) -> None:
        if self._evaluation is None and self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            tune(self.network, batch.split, self.config.train.tuned)
        self._score(batch)

    def on_validation_epoch_end(self) -> None:
        scores = self._close_evaluation("validation")
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self._scores = self.distributed.gathered(scores)[0]  # every process goes by the leader's figures

    def on_test_epoch_start(self) -> None:
        self._swap_average()

    def test_step(self, batch: InferenceBatch, batch_idx: int = 0) -> None:
        self._score(batch)

    def on_test_epoch_end(self) -> None:
        self._close_evaluation("test")

    def on_predict_epoch_start(self) -> None:
        self._swap_average()
        self._predictor = None

    def predict_step(self, batch: InferenceBatch, batch_idx: int = 0) -> polars.DataFrame:
        """The columns that `stackfit predict` writes, without the id."""
        if self._predictor is None:
            self._predictor = Predictor(self.network, batch.split)
        chunk = self._predictor.run([batch.batch], batch.samples)
        return prediction_table(self._predictor, chunk, self.encoding.types)

    def on_predict_epoch_end(self) -> None:
        self._swap_average()
        self._predictor = None

    def _score(self, batch: InferenceBatch) -> None:
        if self._evaluation is None:
            self._evaluation = Evaluation(self.network, batch.split, own=self.own_metrics)
        self._evaluation.add(
            self._evaluation.predictor.run([batch.batch], batch.samples, must_be_finite=True)
        )

    def _close_evaluation(self, split: str) -> Scores:
        self._swap_average()
        scores, self._evaluation = self._evaluation.scores if self._evaluation else {}, None
        names = [f"{target}.{metric}" for target, metrics in scores.items() for metric in metrics]
        names = [*dict.fromkeys(metric for metrics in scores.values() for metric in metrics), *names]
        if self.automatic_optimization:
            keys = {f"{split}/{'/'.join(name.rsplit('.', 1))}": Monitor(name) for name in names}
            self._log_figures({key: each.value(scores, self.network.graph) for key, each in keys.items()})
        return scores

    def _log_figures(self, figures: Mapping[str, float]) -> None:
        """They are the same in every process."""
        if self.automatic_optimization:
            self.log_dict(
                figures, batch_size=1, logger=self.logs_epochs, sync_dist=self.trainer.world_size > 1
            )

    # Lightning's own checkpoints

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        described = {"config": self.config.to_dict(), "encoding": self.encoding.to_dict()}
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = described | {"data_digest": self.data_digest}
        checkpoint["stackfit"] = self.training_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.load_training_state(checkpoint["stackfit"])

    def training_state(self) -> dict[str, Any]:
        return {"progress": vars(self.progress), "average": self.average and self.average.other}

    def load_training_state(self, state: Mapping[str, Any]) -> None:
        self.progress = Progress(**state["progress"])
        self.is_precomputed = True
        if self.config.train.ema is not None and state["average"] is not None:
            self.average = MovingAverage(self.network, self.config.train.ema, state["average"])


def _mark_precomputed(module: NetworkModule, incompatible_keys: object) -> None:
    module.is_precomputed = True
