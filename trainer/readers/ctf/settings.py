"""The `data.streams` section, which describes a file in CNTK's text format."""

from typing import Literal

from pydantic import PositiveInt

from layers.options import Name, Options
from trainer.config.data import DataExtension


class StreamConfig(Options):
    dim: PositiveInt
    """How many values one sample of the stream has."""
    format: Literal["dense", "sparse"] = "dense"
    """How a sample is written: as a list of values (`dense`), or as `index:value` pairs (`sparse`)."""
    alias: Name | None = None
    """The stream's name in the file, if it differs from the name in the settings."""


class StreamSettings(DataExtension):
    streams: dict[Name, StreamConfig] = {}
    """The streams of a file in CNTK's text format."""
