"""A column of image files as one array of pixels."""

import math
from contextlib import suppress

import numpy as np
import polars as pl

from layers.errors import InputError, Mistake, Mistakes
from trainer.data.allocation import allocate
from trainer.data.rows import Array
from trainer.inputs.files import process_files
from trainer.inputs.image import pictures
from trainer.inputs.image.pictures import ImageShape
from trainer.inputs.image.published import Framer
from trainer.inputs.image.settings import DEFAULT_SIDE, ImageConfig

HEADERS_READ = 1000
"""How many of the training files are opened to choose the size of the images."""


def pick_evenly(paths: pl.Series, most: int) -> pl.Series:
    """Pick at most `most` of the paths that are not blank, evenly spaced."""
    known = paths.drop_nulls()
    return known.gather_every(math.ceil(len(known) / most))


def choose_shape(paths: pl.Series, config: ImageConfig) -> ImageShape:
    """Choose the channels, height and width to decode image files to, where the settings leave them open.

    Small images of one size keep that size, and others are scaled to a square. Colour is kept if there is any.
    """
    shapes = set(map(pictures.read_shape, pick_evenly(paths, HEADERS_READ)))
    sizes = {shape[1:] for shape in shapes}
    longest = max(map(max, sizes))
    if config.size:
        height, width = config.size
    elif len(sizes) == 1 and longest <= DEFAULT_SIDE:
        height, width = sizes.pop()
    else:
        height = width = min(longest, DEFAULT_SIDE)
    return config.channels or max(shapes)[0], height, width


def decode_files(
    paths: pl.Series,
    shape: ImageShape,
    *,
    shadow: bool,
    to_bytes: bool = False,
    frame: Framer | None = None,
    source: str = "",
) -> Array:
    """Decode image files into `(files, channels, height, width)`: uint8 if they have 8 bits, and else float32.

    The first readable file sets the depth that all must have, unless `to_bytes` brings each to 8 bits. `frame` is a
    published model's own way to resize a picture.
    """
    first, depth = ("", "8-bit") if to_bytes else _find_first_depth(paths)
    images = allocate((len(paths), *shape), np.uint8 if depth == "8-bit" else np.float32)
    other_depths = {}

    def decode(numbered_path: tuple[int, str]) -> None:
        row, path = numbered_path
        if frame:
            images[row] = frame(pictures.read_whole_picture(path, shadow=shadow))
        elif to_bytes:
            images[row] = pictures.decode_to_bytes(path, shape, shadow=shadow)
        else:
            pixels, own_depth = pictures.decode(path, shape, shadow=shadow)
            if own_depth == depth:
                images[row] = pixels
            else:
                other_depths[path] = own_depth

    mistakes = Mistakes()
    with mistakes.gather():
        process_files(decode, enumerate(paths), noun="images", source=source)
    if other_depths:
        other = min(other_depths)
        problem = f"the image has {other_depths[other]} pixels, but {first} has {depth} ones"
        mistakes.append(Mistake(problem, "save all the images at one depth and scale", place=other))
    mistakes.raise_any()
    return images


def _find_first_depth(paths: pl.Series) -> tuple[str, pictures.Depth]:
    """Return the path and the bit depth of the first image file that can be opened."""
    for path in paths:
        with suppress(InputError):  # decoding reports all the broken files together
            return path, pictures.read_depth(path)
    return "", "8-bit"
