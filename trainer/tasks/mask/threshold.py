"""Binarising a blurred mask into object and background, at `data.mask.threshold`."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from layers.errors import InputError
from trainer.data.rows import Array
from trainer.tasks.mask.settings import Pixel

BACKGROUND, OBJECT, LEFT_OUT = 0, 255, -1


def apply_threshold(image: Image.Image, threshold: float, ignore: Sequence[Pixel]) -> Array:
    """Cut a mask into `(height, width)` of `BACKGROUND` and `OBJECT`, with `LEFT_OUT` for the pixels to be ignored."""
    levels = _read_levels(image)
    stored = np.asarray(image) if image.mode == "P" else levels
    is_ignored = np.isin(stored, [each for each in ignore if isinstance(each, int)])
    for colour in [each for each in ignore if isinstance(each, str)]:
        is_ignored |= (np.asarray(image.convert("RGBA")) == ImageColor.getcolor(colour, "RGBA")).all(2)
    if threshold < 1 and image.mode != "F":
        threshold *= levels.max(initial=1, where=~is_ignored)
    pixels = np.where(levels >= threshold, np.int16(OBJECT), np.int16(BACKGROUND))
    pixels[is_ignored] = LEFT_OUT
    return pixels


def check_threshold(image: Image.Image, threshold: float, path: str) -> None:
    """Reject a threshold that would erase the object of a mask of 0 and 1."""
    if threshold > 1 and _read_levels(image).max() == 1:
        problem = f"the mask's highest value is 1, so the threshold {threshold:g} would leave nothing of it"
        fix = "set `data.mask.threshold=0.5`, which is half of each mask's highest value"
        raise InputError(problem, fix=fix, place=path)


def _read_levels(image: Image.Image) -> Array:
    """Read how strongly each pixel of a mask is marked.

    That is its grey value, or its opacity if the mask has a transparent ground, or else its brightest channel.
    """
    if image.mode == "L" or image.mode.startswith(("I", "F")):
        return np.asarray(image)
    red, green, blue, opacity = map(np.asarray, image.convert("RGBA").split())
    return opacity if opacity.min() < 255 else np.maximum(np.maximum(red, green), blue)
