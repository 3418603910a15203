"""Apple's GPUs, which Lightning's `Trainer` chooses by default on a Mac."""

import logging

import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy


def leave_mps(trainer: pl.Trainer) -> None:
    """Turn a trainer that is set for MPS to the CPU, before it moves anything.

    Targets, their statistics and all scores are float64, which MPS does not have.
    """
    strategy = trainer.strategy
    if isinstance(strategy, SingleDeviceStrategy) and strategy.root_device.type == "mps":
        strategy.accelerator, strategy._root_device = CPUAccelerator(), torch.device("cpu")
        logging.getLogger("stackfit").warning("MPS has no float64, so the CPU is used")
