"""How far a run has come. Resuming needs this, the weights and the optimizer's state."""

import math
import time
from dataclasses import dataclass, field

from trainer.config.run import TrainConfig
from trainer.errors import RunError
from trainer.scores.metrics import Scores
from trainer.storage.history import Epoch
from trainer.tasks.monitor import Monitor


class Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def lap(self) -> float:
        """Give the seconds since the last lap, and start the next."""
        before, self._last = self._last, time.perf_counter()
        return self._last - before


@dataclass
class Progress:
    """The counters and the history of a run."""

    step: int = 0
    """Optimizer steps since the start of the run."""
    history: list[Epoch] = field(default_factory=list)
    loss_sum: float = 0.0
    """The training loss, summed over the rows of the unfinished epoch."""
    seconds: float = 0.0
    """The seconds spent on the steps of the unfinished epoch."""
    elapsed_seconds: float = 0.0
    """Seconds of training and validation since the start of the run."""
    was_stopped: bool = False
    """Whether a callback ended the run."""
    epochs_per_pass: int = 1
    """The epochs of one pass over the training rows. `train.epochs`, `train.patience` and schedules count passes."""

    def list_passes(self) -> list[Epoch]:
        """Give the last epoch of each finished pass. It counts as improved if any epoch of the pass was."""
        size, history = self.epochs_per_pass, self.history
        return [
            history[end - 1] | {"improved": any(epoch["improved"] for epoch in history[end - size : end])}
            for end in range(size, len(history) + 1, size)
        ]

    @property
    def best_number(self) -> int:
        """The number of the best epoch, or 0 while no epoch has had the monitored score."""
        return next((epoch["epoch"] for epoch in reversed(self.history) if epoch["improved"]), 0)

    @property
    def best(self) -> Epoch:
        self.require_best()
        return self.history[self.best_number - 1]

    def require_best(self) -> None:
        if not self.best_number:
            problem = "the score that `train.monitor` names had no value in any epoch, so none is the best"
            raise RunError(
                problem, "monitor another, such as `loss`; the run's last.ckpt has the last weights"
            )

    @property
    def steps_in_epoch(self) -> int:
        """The optimizer steps that the unfinished epoch has taken."""
        return self.step - (self.history[-1]["step"] if self.history else 0)

    def reason_to_stop(self, train: TrainConfig) -> str | None:
        """Why no further epoch is to begin, or `None` if one is. The reason is empty if all `train.epochs` are done."""
        done = len(self.history)
        if not done or self.steps_in_epoch:
            return None
        if self.was_stopped:
            return "a callback asked for it"
        if train.max_steps is not None and self.step >= train.max_steps:
            return f"it has taken the {train.max_steps:,} steps of `train.max_steps`"
        if train.epochs is not None and done >= train.epochs * self.epochs_per_pass:
            return ""
        if train.max_time is not None and self.elapsed_seconds >= train.max_time:
            return f"it has had the {train.max_time:g} s of `train.max_time`"
        if (
            train.patience is not None
            and (waited := done - self.best_number) >= train.patience * self.epochs_per_pass
        ):
            return f"no better {train.monitor} in {waited} epochs"
        return None

    def close_epoch(
        self, *, lr: float, rows: int, scores: Scores, monitored: float, monitor: Monitor
    ) -> Epoch:
        """Add the epoch that has just ended to the history, noting whether it is the best so far."""

        def rank(scores: Scores, monitored: float) -> tuple[int, float, float]:
            """A sort key that is lower for better scores.

            An epoch with scores for more targets always ranks better. The losses settle a tie, which is common for a
            count of errors on few rows.
            """
            losses = sum(each.get("loss", 0.0) for each in scores.values())
            return -len(monitor.list_values(scores)), monitor.to_sort_key(monitored), losses

        if not scores:  # until there is a validation to go by, the latest epoch is the best
            improved = not self.best_number or not self.best["validation"]
        elif not self.best_number:
            improved = not math.isnan(monitored)
        else:
            improved = rank(scores, monitored) < rank(self.best["validation"], self.best["monitored"])
        epoch = Epoch(
            epoch=len(self.history) + 1,
            step=self.step,
            lr=lr,
            train_loss=self.loss_sum / max(rows, 1),
            monitored=monitored,
            improved=improved,
            validation=scores,
            seconds=self.seconds,
        )
        self.history.append(epoch)
        self.loss_sum = self.seconds = 0.0
        return epoch
