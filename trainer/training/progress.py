"""How far a run has come. With the weights and the optimizer's state, this is all that resuming needs."""

import math
from dataclasses import dataclass, field

from trainer.scores.metrics import Scores
from trainer.storage.checkpoint import Snapshot
from trainer.storage.history import Epoch
from trainer.tasks.monitor import Monitor


@dataclass
class Progress:
    step: int = 0
    """Optimizer steps since the start of the run."""
    history: list[Epoch] = field(default_factory=list)
    best_weights: Snapshot = field(default_factory=dict)
    loss_sum: float = 0.0
    """Over the rows of the unfinished epoch."""
    seconds: float = 0.0
    """Spent on the unfinished epoch."""

    @property
    def best(self) -> Epoch:
        return next(epoch for epoch in reversed(self.history) if epoch["improved"])

    def is_finished(self, epochs: int, patience: int | None) -> bool:
        done = len(self.history)
        return done >= epochs or (done > 0 and patience is not None and done - self.best["epoch"] >= patience)

    def close_epoch(
        self, *, lr: float, rows: int, scores: Scores, monitored: float, monitor: Monitor
    ) -> Epoch:
        # Until there is a score to go by, as with no validation rows, the latest epoch is the best.
        best = monitor.badness(self.best["monitored"]) if self.history else math.inf
        improved = best == math.inf or monitor.badness(monitored) < best
        epoch = Epoch(
            epoch=len(self.history) + 1,
            step=self.step,
            lr=lr,
            train_loss=self.loss_sum / rows,
            monitored=monitored,
            improved=improved,
            validation=scores,
            seconds=self.seconds,
        )
        self.history.append(epoch)
        self.loss_sum = self.seconds = 0.0
        return epoch
