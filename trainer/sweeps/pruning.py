"""Stopping a trial that falls behind those of earlier rounds, as Optuna's percentile pruner judges it."""

import math
from collections.abc import Sequence
from pathlib import Path

import optuna
import pytorch_lightning as pl

from trainer.config.run import PruneConfig
from trainer.storage import atomic, folders
from trainer.sweeps.record import Rivals
from trainer.tasks.monitor import Monitor
from trainer.training.callbacks import RunCallback
from trainer.training.module import NetworkModule


class Pruner(RunCallback):
    """Stops a run early if, after an epoch, it scores badly compared with the finished trials of earlier rounds.

    The decision depends only on the run's history, so a resumed trial stops where an unbroken one would.
    """

    def __init__(self, rivals: Rivals, folder: Path) -> None:
        self.rivals = rivals
        self.folder = folder

    def after_epoch(self, trainer: pl.Trainer, module: NetworkModule) -> None:
        train, rivals = module.config.train, self.rivals
        if module.progress.reason_to_stop(train) is not None:
            return
        monitor = Monitor.of(train, rivals.objective)
        curve = [monitor.compute(epoch["validation"]) for epoch in module.progress.history]
        if is_behind(curve, rivals.curves, rivals.settings, module.data.job.epochs, monitor.higher_is_better):
            atomic.write(self.folder / folders.PRUNED, f"pruned after epoch {len(curve)}\n")
            trainer.should_stop = True


def is_behind(
    curve: Sequence[float],
    others: Sequence[Sequence[float]],
    settings: PruneConfig,
    epochs: int,
    maximize: bool,
) -> bool:
    """Whether a run should be pruned now. `curve` and each of `others` hold a run's objective after each epoch."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.PercentilePruner(
        100 * settings.keep,
        n_startup_trials=settings.after,
        n_warmup_steps=math.ceil(settings.warmup * epochs),
    )
    study = optuna.create_study(direction="maximize" if maximize else "minimize", pruner=pruner)
    epoch = len(curve)
    for other in others:
        reached = {epoch: other[epoch - 1]} if epoch <= len(other) else {}
        study.add_trial(optuna.trial.create_trial(value=0, intermediate_values=reached))
    trial = study.ask()
    for step, value in enumerate(curve, 1):
        trial.report(value, step)
    return trial.should_prune()
