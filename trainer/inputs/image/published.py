"""Images as a published model's own processor resizes and crops them."""

from collections.abc import Callable

import numpy as np
import PIL.Image

from layers.kinds.pretrained.card import ModelCard
from layers.kinds.pretrained.hub import preprocessor
from trainer.data.rows import Array

PRETRAINED_MODEL = "facebook/dinov2-small"
"""22 million weights, Apache 2.0. It was trained without labels, to give features that need no fine-tuning."""

Framing = Callable[[PIL.Image.Image], Array]
"""Gives bytes, channels first."""


def framing(card: ModelCard) -> Framing:
    processor = preprocessor(card.source.model, card.preprocessor)

    def frame(image: PIL.Image.Image) -> Array:
        (pixels,) = processor(image, do_rescale=False, do_normalize=False)["pixel_values"]
        return np.asarray(pixels).astype(np.uint8)

    return frame


def framed_size(card: ModelCard) -> tuple[tuple[int, ...], bool]:
    """The height and width of a square image, and whether an oblong one comes out the same."""
    frame = framing(card)
    square, oblong = (frame(PIL.Image.new("RGB", size)).shape[1:] for size in ((64, 64), (96, 64)))
    return square, square == oblong
