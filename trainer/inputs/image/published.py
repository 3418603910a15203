"""Images as a published model's own processor resizes and crops them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import PIL.Image

from layers.errors import InputError
from layers.kinds.pretrained.card import ModelCard
from layers.kinds.pretrained.colours import run_processor, undo_colours
from layers.kinds.pretrained.library import build_preprocessor
from trainer.data.rows import Array
from trainer.inputs.image.pictures import ImageShape, to_pixels

PRETRAINED_MODEL = "facebook/dinov2-small"
"""The default model for images: 22 million weights, Apache 2.0. Its features need no fine-tuning."""
PRETRAINED_SIDE = 140
"""The side of the images that the default model gets. That takes 0.4 times the work of the usual 224 pixels."""

MODES = {1: "L", 3: "RGB", 4: "RGBA"}

Framing = Literal["processor", "stretched", "unscaled"]
"""How a picture gets the size that a published model takes.

- `processor`: as the model's image processor does it, for files and arrays alike.
- `stretched`: the whole picture is resized, with no crop.
- `unscaled`: files go through the processor with its scaling switched off, and its result is cast to bytes.
"""
Framer = Callable[[PIL.Image.Image], Array]
"""A function that turns an RGB picture into bytes of `(channels, height, width)`, in a published model's size."""


def make_framer(card: ModelCard, framing: Framing, shape: ImageShape) -> Framer:
    channels, height, width = shape
    mode = MODES[channels]

    def stretch(picture: PIL.Image.Image) -> Array:
        return to_pixels(picture.convert(mode), height, width)

    if framing == "stretched":
        return stretch
    processor, colours = build_preprocessor(card.source.model, card.preprocessor), card.colours
    assert colours is not None

    def frame(picture: PIL.Image.Image) -> Array:
        if framing == "unscaled":
            (pixels,) = processor(picture, do_rescale=False, do_normalize=False)["pixel_values"]
        else:
            levels = undo_colours(run_processor(processor, picture.convert(mode)), colours)
            pixels = levels.round().clip(0, 255)
        return np.asarray(pixels).astype(np.uint8)

    return frame


def measure_frame(card: ModelCard, framing: Framing) -> tuple[int, ...]:
    """Measure the height and width at which a published model's processor hands a square picture to the model."""
    processor = build_preprocessor(card.source.model, card.preprocessor)
    mode = MODES[card.config.get("num_channels", 3)]
    square = run_processor(processor, PIL.Image.new(mode, (64, 64))).shape[1:]
    oblong = run_processor(processor, PIL.Image.new(mode, (64, 96))).shape[1:]
    if framing == "processor" and square != oblong:
        problem = f"the image processor of `{card.source.model}` gives each image its own shape, and a batch has one"
        raise InputError(problem, fix=f"set `data.image.size`, for example to {square[0]}")
    return square
