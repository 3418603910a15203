"""PIL images that Python code gives, as cells or as an array that the image encoder takes."""

from collections.abc import Sequence
from typing import TypeGuard

import numpy as np
import polars as pl
from PIL import Image

from trainer.config.data import DataConfig
from trainer.data.rows import Array
from trainer.inputs.image import pictures
from trainer.inputs.image.settings import DEFAULT_SIDE, ImageConfig, Images, image_config
from trainer.inputs.image.upright_opaque import turn_upright


def is_picture(value: object) -> TypeGuard[Image.Image]:
    return isinstance(value, Image.Image)


def copy_picture(picture: Image.Image, field: str, data: DataConfig) -> Image.Image | bytes:
    """Copy a PIL image upright, and small enough to keep one for every sample.

    A picture that a pretrained model resizes in its own way keeps its size, as the content of a PNG file.
    """
    config, upright = image_config(data), turn_upright(picture)
    if field in data.prepared_for and config.size is None and not pictures.has_wide_mode(upright):
        mode = "RGBA" if upright.has_transparency_data else "RGB"
        return pictures.to_png(upright.convert(mode), compress_level=1)
    return _shrink(upright, config)


def declare_picture_columns(columns: pl.DataFrame, data: DataConfig) -> dict[str, str]:
    """Return the entries of `data.types` for the columns in which `copy_picture` has left PNG files."""
    return {name: Images.name for name in data.prepared_for if columns.schema.get(name) == pl.Binary}


def stack_pictures(copies: Sequence[Image.Image]) -> Array:
    """Stack PIL images as `(samples, channels, height, width)`. If their sizes differ, all become square."""
    sizes = {picture.size for picture in copies}
    longest = max(map(max, sizes))
    width, height = sizes.pop() if len(sizes) == 1 else (longest, longest)
    if any(picture.mode == "RGB" for picture in copies):
        copies = [picture.convert("RGB") for picture in copies]
    return np.stack([pictures.to_pixels(picture, height, width) for picture in copies])


def _shrink(picture: Image.Image, config: ImageConfig) -> Image.Image:
    """Convert a picture to grey, RGB or floats, at `data.image.size` or else at most at the default size."""
    if pictures.has_wide_mode(picture):
        picture = picture.convert("F")
    else:
        channels = 1 if config.channels == 1 else pictures.count_channels(picture)
        picture = pictures.to_grey_or_rgb(picture, channels, shadow=config.shadow)
    if config.size is None and max(picture.size) <= DEFAULT_SIDE:
        return picture
    height, width = config.size or (DEFAULT_SIDE, DEFAULT_SIDE)
    return pictures.resize(picture, height, width)
