"""A network's current mode, such as training or inference. Layers read this, never `nn.Module.training`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol


class Mode(StrEnum):
    TRAINING = "training"
    INFERRING = "inferring"
    PRECOMPUTING = "precomputing"


@dataclass
class Environment:
    """The mode and the debugging settings of one network, shared by all its layers."""

    mode: Mode = Mode.INFERRING
    trace_level: int = 0
    """1 logs shapes, 1000 a summary of each output and gradient, 1000000 their values."""
    track_gap_nans: bool = False
    """Fill padding with NaN, and stop at the first layer that gives a NaN in a real step."""
    threads: int | None = None
    """How many threads the native engine may use. By default as many as torch does."""
    thawed: set[str] = field(default_factory=set)
    """The frozen layers whose weights have been trained all the same, so that their stored outputs are out of date."""


class HasEnvironment(Protocol):
    environment: Environment


@contextmanager
def scoped_mode(network: HasEnvironment, mode: Mode) -> Iterator[None]:
    """Put `network` in `mode` for a block. The earlier mode returns on any exit; grad mode is untouched."""
    environment = network.environment
    earlier, environment.mode = environment.mode, Mode(mode)
    try:
        yield
    finally:
        environment.mode = earlier
