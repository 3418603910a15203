"""A Lightning trainer that only runs the loops: no logs, checkpoints, banners or signal handling of its own."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import pytorch_lightning as pl
import torch

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest(pl.Callback):
    """Notes a signal, so that the run can save at its next exact point. A second one ends it at once."""

    def __init__(self) -> None:
        self.signal_number = 0

    def _note(self, number: int, frame: FrameType | None) -> None:
        self.signal_number = number
        signal.signal(number, signal.SIG_DFL)

    @contextmanager
    def listening(self) -> Iterator[None]:
        earlier = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        self._listen()
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _listen(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Lightning has just put in its own handler, which would exit without saving."""
        self._listen()


def fit(module: pl.LightningModule, device: torch.device, stop: StopRequest) -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]):
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        pl.Trainer(
            accelerator=device.type,
            devices=1,
            max_epochs=-1,
            callbacks=[stop],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        ).fit(module)
