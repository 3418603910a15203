"""The command line's Lightning trainer. It has no banners, bars, checkpoints or signals of its own."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.profilers import AdvancedProfiler, PyTorchProfiler, SimpleProfiler
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy, Strategy

from trainer.job import Job
from trainer.training.callbacks import RunCallback
from trainer.training.datamodule import DataModule
from trainer.training.fast_steps import FastDataModule
from trainer.training.module import NetworkModule
from trainer.training.ranks import Ranks

FIRST_PORT = 15_000
PROFILERS = {"simple": SimpleProfiler, "advanced": AdvancedProfiler, "pytorch": PyTorchProfiler}


class _Cluster(LightningEnvironment):
    """Tells Lightning the ranks of processes that are all running already, whoever started them."""

    def __init__(self, ranks: Ranks, port: int | None) -> None:
        super().__init__()
        self.ranks = ranks
        self.port = port

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        """The address of the leader (rank 0).

        Lightning's `SLURMEnvironment` rejects jobs started with `srun -n`, so it is used only to parse the node list.
        """
        if self.port is not None:
            return "127.0.0.1"
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
        return os.environ.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)

    @property
    def main_port(self) -> int:
        of_job = FIRST_PORT + int(os.environ.get("SLURM_JOB_ID", 0)) % 10_000
        return self.port or int(os.environ.get("MASTER_PORT", of_job))

    def local_rank(self) -> int:
        return self.ranks.local

    def node_rank(self) -> int:
        return self.ranks.rank // self.ranks.per_node


class _FlatGradientDdp(DDPStrategy):
    """DDP without its wrapper around the module, for steps that sum their flat gradient over the processes
    themselves.
    """

    def configure_ddp(self) -> None:
        pass


def fit(
    module: NetworkModule,
    job: Job,
    callbacks: Sequence[pl.Callback],
    loggers: Sequence[Logger],
    folder: Path,
    ranks: Ranks,
    port: int | None,
) -> None:
    """Fit `module` under a Lightning trainer. `port` is where the processes meet, if stackfit started them all here."""
    device, profiler, own = module.network.device, job.config.train.profiler, module.own_callbacks.values()
    module.automatic_optimization = bool(own or profiler)
    listeners = [each for each in callbacks if isinstance(each, RunCallback)]

    def after_step() -> None:
        for listener in listeners:
            listener.after_step(trainer, module)

    data = DataModule(job) if module.automatic_optimization else FastDataModule(job, module, after_step)
    strategy: Strategy = SingleDeviceStrategy(device)
    if ranks.world_size > 1:
        strategy = (
            DDPStrategy(find_unused_parameters=True) if module.automatic_optimization else _FlatGradientDdp()
        )
    with _quiet_lightning():
        trainer = pl.Trainer(
            accelerator=device.type,
            strategy=strategy,
            plugins=[_Cluster(ranks, port)],
            devices=ranks.per_node,
            num_nodes=ranks.nodes,
            max_epochs=job.epochs,
            callbacks=[*own, *callbacks],
            logger=list(loggers) or False,
            profiler=PROFILERS[profiler](folder, "profile") if profiler else None,
            default_root_dir=folder,
            enable_progress_bar=any(isinstance(each, ProgressBar) for each in own),
            enable_model_summary=False,
            num_sanity_val_steps=0,
        )
        _wind_forward(trainer, module)
        try:
            trainer.fit(module, datamodule=data)
        finally:
            if ranks.world_size > 1 and torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    logs = {log: log.level for log in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric"))}
    for log in logs:
        log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        for log, level in logs.items():
            log.setLevel(level)


def _wind_forward(trainer: pl.Trainer, module: NetworkModule) -> None:
    """Set Lightning's counters to the module's progress, so that callbacks see a resumed run as an unbroken one.

    Resuming from a Lightning checkpoint can skip a validation, so this sets private attributes of its loops instead.
    """
    progress, loop = module.progress, trainer.fit_loop
    within = progress.steps_in_epoch if module.automatic_optimization else 0
    batches, epochs = loop.epoch_loop.batch_progress, loop.epoch_progress
    for counter, count in [
        (epochs.total, len(progress.history)),
        (epochs.current, len(progress.history)),
        (batches.total, progress.step),
        (batches.current, within),
    ]:
        vars(counter).update(ready=count, started=count, processed=count, completed=count)
    steps = loop.epoch_loop.automatic_optimization.optim_progress.optimizer.step.total
    steps.ready = steps.completed = loop.epoch_loop._batches_that_stepped = progress.step
    if within:
        epochs.increment_ready()
        epochs.increment_started()
        loop.restarting = True
