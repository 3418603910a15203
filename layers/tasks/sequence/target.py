"""What the network knows of a target that is a sequence of any length."""

from dataclasses import dataclass
from typing import Literal

from layers.graph import Target

Unit = Literal["character", "word", "item"]
"""What a sequence is made of: the characters of a text, what spaces part in it, or the items of a list."""

NOTHING = 0
"""The code that is no unit: it pads a target, starts and ends what a decoder writes, and is CTC's blank.

The units count from 1.
"""
MAX_UNITS = 2_000
"""The greatest length of a target, and of what a decoder writes."""


@dataclass(frozen=True)
class SequenceTarget(Target):
    """A target of any length. Its `labels` are the units that training saw."""

    unit: Unit = "character"
    longest: int = 0
    """The number of units in the longest training target."""

    @property
    def joiner(self) -> str:
        return "" if self.unit == "character" else " "


def name_prefix(target: str) -> str:
    """Name the input through which a decoder reads the true start of a target."""
    return f"{target}.prefix"
