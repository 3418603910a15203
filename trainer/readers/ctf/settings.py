"""The `data.streams` section, which describes a file in CNTK's text format."""

from typing import Literal

from pydantic import PositiveInt

from layers.options import Name, Options
from trainer.config.data import DataExtension


class StreamConfig(Options):
    dim: PositiveInt
    """The length of a sample."""
    format: Literal["dense", "sparse"] = "dense"
    """A list of values, or `index:value` pairs."""
    alias: Name | None = None
    """The stream's name in the file, if that is another."""


class StreamSettings(DataExtension):
    streams: dict[Name, StreamConfig] = {}
    """The streams of a file in CNTK's text format."""
