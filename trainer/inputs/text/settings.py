"""The augmentation of texts and lists of tokens."""

from layers.options import Rate
from trainer.config.data import AugmentExtension


class TokenAugmentations(AugmentExtension):
    unknown: Rate = 0.0
    """The share of tokens to replace by the unknown one."""
