"""The setting that asks for an autoencoder."""

from typing import Annotated

from layers.options import DEFINES_PROBLEM
from trainer.config.data import IMPLIES_TARGET, DataExtension


class ReconstructionSettings(DataExtension):
    reconstruct: Annotated[bool, IMPLIES_TARGET, DEFINES_PROBLEM] = False
    """Learn the input itself, as the target `reconstruction`. No other target is needed."""
