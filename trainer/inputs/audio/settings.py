"""The settings of sound, and its column type."""

from typing import Annotated

from pydantic import Field

from layers.options import Options, Rate
from trainer.config.data import AugmentExtension, DataExtension
from trainer.data.media import Medium


class Sounds(Medium, name="audio"):
    suffixes = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".au")
    singular, plural = "an audio file", "audio files"


class AudioConfig(Options):
    rate: Annotated[int, Field(ge=100, le=384_000)] | None = None
    """The samples in a second to resample to. By default 16,000, or the training clips' highest if that is less."""
    seconds: Annotated[float, Field(ge=0.01, le=60)] | None = None
    """The length to pad or cut every clip to. By default what holds 95% of the training clips, but at most 10."""


class AudioSettings(DataExtension):
    audio: AudioConfig = AudioConfig()


class AudioAugmentations(AugmentExtension):
    time_mask: Rate = 0.0
    """Silence a random stretch of each audio clip, of up to this share of its length."""
    frequency_mask: Rate = 0.0
    """Filter a random band out of each audio clip, of up to this share of the mel scale."""
