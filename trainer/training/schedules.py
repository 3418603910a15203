"""The learning rate over a run. Lightning steps a schedule after every optimizer step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from layers.user_code.failures import attach_label
from trainer.config.optimization import Formula, OwnSchedule, Position
from trainer.config.run import RunConfig
from trainer.storage.history import Epoch
from trainer.training.optimizers import LAYER_SCALE

SHARE, SCHEDULED = "share_of_first_lr", "scheduled_lr"
"""The keys under which an added group of weights notes its rate: as a share of the first group's, and as last set."""


class RateSchedule(LRScheduler, ABC):
    """A scheduler that, unlike torch's own, is also told of each epoch's end, and takes no step when it is made.

    A group of weights that joins the optimizer later keeps its share of the first group's rate.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.last_epoch = 0
        """The optimizer steps taken so far. The name is torch's."""
        self._first_groups = len(optimizer.param_groups)

    @property
    def has_added_groups(self) -> bool:
        return len(self.optimizer.param_groups) > self._first_groups

    def add_group(self, group: dict[str, Any], scale: float) -> None:
        """Give the optimizer a further group of weights, whose layers have the `lr_scale` of `scale`."""
        share = scale / (self.optimizer.param_groups[0].get(LAYER_SCALE) or 1)
        rate = self.present_rate * share
        self.optimizer.add_param_group(
            group | {"lr": rate, LAYER_SCALE: scale, SHARE: share, SCHEDULED: rate}
        )

    @contextmanager
    def _changing_rates(self) -> Iterator[None]:
        """Hide the added groups from the block, since torch's schedulers fail on them. Then they follow the first."""
        groups = self.optimizer.param_groups
        added = groups[self._first_groups :]
        for group in added:
            if group["lr"] != group.get(SCHEDULED) and self.present_rate:  # a callback has set it
                group[SHARE] = float(group["lr"]) / self.present_rate
        del groups[self._first_groups :]
        try:
            yield
        finally:
            groups += added
        for group in added:
            if SHARE in group:
                group["lr"] = group[SCHEDULED] = self.present_rate * group[SHARE]

    def get_last_lr(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]

    @property
    def present_rate(self) -> float:
        """The learning rate that the optimizer has now."""
        return float(self.optimizer.param_groups[0]["lr"])

    @property
    @abstractmethod
    def used_rate(self) -> float:
        """The learning rate of the step that was last taken."""

    @abstractmethod
    def end_epoch(self, history: Sequence[Epoch]) -> None: ...


class FormulaSchedule(RateSchedule):
    """A built-in learning-rate schedule.

    The rate is computed afresh from the step and the history, so resuming with more epochs stretches the schedule.
    """

    def __init__(self, optimizer: Optimizer, formula: Formula, steps_per_epoch: int, total: int) -> None:
        super().__init__(optimizer)
        self.formula = formula
        self.steps_per_epoch = steps_per_epoch
        self.total = total
        self.improved: list[bool] = []
        self.base_lrs = [
            group.setdefault("initial_lr", group.get("lr", 0.0)) for group in optimizer.param_groups
        ]
        self._set_rates()

    def _factor(self, step: int) -> float:
        return self.formula.factor(Position(step, self.steps_per_epoch, self.total, self.improved))

    def _set_rates(self) -> None:
        factor = self._factor(self.last_epoch)
        with self._changing_rates():
            for group, peak in zip(self.optimizer.param_groups, self.base_lrs, strict=False):
                group["lr"] = peak * factor

    def change_peak(self, rate: float) -> None:
        """Go on from the present step as if `optimizer.lr` had been `rate`."""
        groups = self.optimizer.param_groups[: self._first_groups]
        self.base_lrs = [rate * group.get(LAYER_SCALE, 1) for group in groups]
        self._set_rates()

    def step(self, epoch: int | None = None) -> None:
        self.last_epoch += 1
        self._set_rates()

    @property
    def used_rate(self) -> float:
        return float(self.base_lrs[0] * self._factor(max(self.last_epoch - 1, 0)))

    def end_epoch(self, history: Sequence[Epoch]) -> None:
        self.improved = [epoch["improved"] for epoch in history]
        self._set_rates()

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.last_epoch, "improved": self.improved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.last_epoch, self.improved = state_dict["steps"], state_dict["improved"]
        self._set_rates()


class WrappedSchedule(RateSchedule):
    """Wraps a user's scheduler. If that steps by epochs, it does so before the epoch is saved, so that resuming is
    exact.
    """

    def __init__(self, optimizer: Optimizer, scheduler: LRScheduler, is_by_step: bool) -> None:
        super().__init__(optimizer)
        self.scheduler = scheduler
        self.is_by_step = is_by_step
        self._used = 0.0

    def step(self, epoch: int | None = None) -> None:
        self._used = self.present_rate
        if self.is_by_step:
            with self._changing_rates():
                self.scheduler.step()

    @property
    def used_rate(self) -> float:
        return self._used

    def end_epoch(self, history: Sequence[Epoch]) -> None:
        with self._changing_rates():
            if isinstance(self.scheduler, ReduceLROnPlateau):
                self.scheduler.step(
                    history[-1]["monitored"] if history[-1]["validation"] else history[-1]["train_loss"]
                )
            elif not self.is_by_step:
                self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler.state_dict(), "used": self._used}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.scheduler.load_state_dict(state_dict["scheduler"])
        self._used = state_dict["used"]


class ScheduleFactory:
    """Makes a run's schedule when Lightning asks. A user's own class is imported at once, while that is allowed."""

    def __init__(self, config: RunConfig, higher_is_better: bool) -> None:
        self.config = config.schedule
        if isinstance(self.config, OwnSchedule):
            self.maker = self.config.maker("schedule")
            self.open_arguments = set(self.config.parameters() or ()) - set(self.config.arguments)
            is_plateau = self.config.locate() is ReduceLROnPlateau and "mode" in self.open_arguments
            self.mode = {"mode": "max"} if is_plateau and higher_is_better else {}

    def __call__(self, optimizer: Optimizer, steps_per_epoch: int, total: int) -> RateSchedule:
        if not isinstance(self.config, OwnSchedule):
            return FormulaSchedule(optimizer, self.config, steps_per_epoch, total)
        is_open = "total_steps" in self.open_arguments and "epochs" not in self.config.arguments
        scheduler = self.maker(optimizer, **self.mode, **({"total_steps": total} if is_open else {}))
        counts_steps = is_open or bool({"total_steps", "steps_per_epoch"} & self.config.arguments.keys())
        is_by_step = self.config.interval == "step" or (self.config.interval is None and counts_steps)
        return WrappedSchedule(optimizer, attach_label(scheduler, self.maker.label), is_by_step)
