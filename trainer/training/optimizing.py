"""The part of the Lightning module that owns the optimizer and its schedule, and that lets callbacks change them."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import nn

from layers.errors import InputError
from trainer.config.optimization import OwnSchedule
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.tasks.monitor import Monitor
from trainer.training.averaging import MovingAverage
from trainer.training.datamodule import DataModule
from trainer.training.inferring import InferringModule
from trainer.training.optimizers import OptimizerFactory
from trainer.training.progress import Progress
from trainer.training.schedules import FormulaSchedule, RateSchedule, ScheduleFactory
from trainer.training.thawing import describe_groups, find_backbone


class OptimizingModule(InferringModule):
    """A run's network with its optimizer and schedule. `NetworkModule` adds the steps."""

    optimizer: torch.optim.Optimizer
    schedule: RateSchedule

    def __init__(self, config: RunConfig, encoding: Encoding, local_rank: int) -> None:
        super().__init__(config, encoding, local_rank)
        self.monitor = Monitor.of(config.train)
        self._make_optimizer = OptimizerFactory(config.optimizer)
        self._make_schedule = ScheduleFactory(config, self.monitor.higher_is_better)
        self._has_optimizer = False
        self._stored_groups: Mapping[str, Any] | None = None
        self._changed_rate: float | None = None

    @property
    def data(self) -> DataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, DataModule):
            raise InputError("the module needs its data module", fix="call `fit(module, datamodule=data)`")
        return data

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """Make the optimizer, and a schedule that spans the steps that the trainer is going to take."""
        job = self.data.job
        planned = self.trainer.estimated_stepping_batches if self.automatic_optimization else math.inf
        total = (
            job.total_steps
            if planned in (math.inf, -1)
            else min(planned, job.config.train.max_steps or planned)
        )
        per_epoch = math.ceil(job.steps_per_epoch / self.trainer.accumulate_grad_batches)
        self.optimizer = self._make_optimizer(self.network)
        self.schedule = self._make_schedule(self.optimizer, per_epoch * job.epochs_per_pass, int(total))
        self._has_optimizer = True
        return {"optimizer": self.optimizer, "lr_scheduler": {"scheduler": self.schedule, "interval": "step"}}

    def training_state(self) -> dict[str, Any]:
        """What resuming needs besides the weights and the optimizer's state, such as the progress."""
        return {
            "progress": vars(self.progress),
            "average": self.average and self.average.other,
            "groups": describe_groups(self.optimizer, self.network) if self._has_optimizer else None,
            "thawed": sorted(self.network.environment.thawed),
            "changed_rate": self._changed_rate,
        }

    def load_training_state(self, state: Mapping[str, Any]) -> None:
        self.progress = Progress(**state["progress"])
        self._stored_groups = state.get("groups")
        self.network.environment.thawed = set(state.get("thawed", ()))
        if (rate := state.get("changed_rate")) is not None:
            self.lr = rate
        if self.config.train.ema is not None and state["average"] is not None:
            self.average = MovingAverage(self.network, self.config.train.ema, state["average"])

    # What Lightning's finders and fine-tuning callbacks ask of a module

    @property
    def backbone(self) -> nn.Module:
        """The layer or block called `backbone`, or else the pretrained layers."""
        return find_backbone(self.network)

    @property
    def lr(self) -> float | None:
        """The run's `optimizer.lr`, or `None` if a user's optimizer has its default. Setting it changes `config`."""
        rate: float | None = self.config.optimizer.to_dict().get("lr")
        return rate

    @lr.setter
    def lr(self, rate: float) -> None:
        schedule = self.config.schedule
        if not self._make_optimizer.takes_rate:
            problem = "the optimizer has no argument `lr`, so its learning rate cannot be set"
            raise InputError(problem, fix="give it one, or leave its rate alone", key=("optimizer",))
        if isinstance(schedule, OwnSchedule) and "max_lr" in schedule.arguments:
            fix = "use `schedule: one_cycle`, whose peak is `optimizer.lr`"
            raise InputError(
                "`max_lr` would override the new learning rate", fix=fix, key=("schedule", "max_lr")
            )
        self._changed_rate = float(rate)
        optimizer = self.config.optimizer.clone(lr=self._changed_rate)
        self.config = self.config.model_copy(update={"optimizer": optimizer})
        self._make_optimizer.use_rate(self._changed_rate)
        if self._has_optimizer and self._trainer is not None and self.trainer.state.status == "running":
            self._change_live_rate(self._changed_rate)

    def _change_live_rate(self, rate: float) -> None:
        if not self.progress.step and not self.schedule.has_added_groups:
            self.trainer.strategy.setup_optimizers(self.trainer)
        elif isinstance(self.schedule, FormulaSchedule):
            self.schedule.change_peak(rate)
        else:
            fix = "use a built-in schedule, or search only before the first step"
            raise InputError(
                "a schedule of your own cannot take a new rate in mid-run", fix=fix, key=("schedule",)
            )
