"""A Lightning trainer that only runs the loops: no logs, checkpoints, banners or signals of its own."""

import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy, SingleDeviceStrategy, Strategy

from trainer.training.ranks import Ranks

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest(pl.Callback):
    """Notes a signal, so that the run can save at its next exact point. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.signal_number = 0

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.signal_number = number
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)

    @contextmanager
    def listening(self) -> Iterator[None]:
        earlier = {number: signal.signal(number, self._note) for number in STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Lightning has just put in its own handler, which would exit without saving."""
        signal.signal(signal.SIGTERM, self._note)


class _Cluster(LightningEnvironment):
    """Processes that are all running already, whoever started them."""

    def __init__(self, ranks: Ranks, port: int | None) -> None:
        super().__init__()
        self.ranks = ranks
        self.port = port

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        if self.port is not None:
            return "127.0.0.1"
        return (
            SLURMEnvironment().main_address if self.ranks.launcher == "slurm" else os.environ["MASTER_ADDR"]
        )

    @property
    def main_port(self) -> int:
        if self.port is not None:
            return self.port
        return (
            SLURMEnvironment().main_port if self.ranks.launcher == "slurm" else int(os.environ["MASTER_PORT"])
        )

    def local_rank(self) -> int:
        return self.ranks.local

    def node_rank(self) -> int:
        return self.ranks.rank // self.ranks.per_node


class _FlatGradientDdp(DDPStrategy):
    """The gradient is one flat tensor that each update reduces itself, so the module needs no wrapper."""

    def configure_ddp(self) -> None:
        pass


def fit(
    module: pl.LightningModule, device: torch.device, stop: StopRequest, ranks: Ranks, port: int | None
) -> None:
    """`port` is where the processes meet if they are all on this machine and of our starting."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        strategy: Strategy = SingleDeviceStrategy(device) if ranks.world_size == 1 else _FlatGradientDdp()
        try:
            pl.Trainer(
                accelerator=device.type,
                strategy=strategy,
                plugins=[_Cluster(ranks, port)],
                devices=ranks.per_node,
                num_nodes=ranks.nodes,
                use_distributed_sampler=False,
                max_epochs=-1,
                callbacks=[stop],
                logger=False,
                enable_checkpointing=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                num_sanity_val_steps=0,
            ).fit(module)
        finally:
            if ranks.world_size > 1 and torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()
