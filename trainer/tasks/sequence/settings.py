"""The augmentation of sounds and pictures that keep their own lengths."""

from typing import Annotated

from pydantic import Field

from trainer.config.data import AugmentExtension


class SequenceAugmentations(AugmentExtension):
    stretch: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Beside a `sequence` target: make each sound or line longer or shorter by up to this share. Lines also slant."""
