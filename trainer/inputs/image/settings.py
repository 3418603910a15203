"""The settings of images, and their column type."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from layers.options import Options, Share
from layers.windows import Pair
from trainer.config.data import MOVES_INPUT, AugmentExtension, DataConfig, DataExtension
from trainer.data.media import Medium

MAX_SIDE = 4096
DEFAULT_SIDE = 64


class Images(Medium, name="image"):
    suffixes = (
        *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
        *(".webp", ".avif", ".ppm", ".pgm", ".pbm"),
    )
    singular, plural = "an image", "images"


class ImageConfig(Options):
    size: Pair | None = None
    """The height and width to scale to. By default 64 (128 for masks), or the images' own size if it is smaller."""
    channels: Literal[1, 3] | None = None
    """The channels to convert images to: 1 for grey, 3 for RGB. By default 3, or 1 if the training images are grey."""
    split_folders: bool = True
    """Whether subfolders such as `train` and `val` are taken for splits, and not for classes."""
    pair_folders: bool = True
    """Whether subfolders such as `images` and `masks` are paired by file name, and not taken for classes."""
    shadow: bool = True
    """Whether the light parts of a transparent picture cast a shadow, without which they vanish on the white ground."""

    @field_validator("size")
    @classmethod
    def _check_size(cls, size: list[int] | None) -> list[int] | None:
        if size and max(size) > MAX_SIDE:
            raise ValueError(f"use at most {MAX_SIDE}")
        return size


class ImageSettings(DataExtension):
    image: ImageConfig = ImageConfig()


def image_config(data: DataConfig) -> ImageConfig:
    return ImageSettings.of(data).image


class ImageAugmentations(AugmentExtension):
    flip: Annotated[bool, MOVES_INPUT] = False
    """Mirror half of the images from left to right."""
    crop: Annotated[float, Field(gt=0, le=1), MOVES_INPUT] = 1
    """Enlarge a random part of each image, which has at least this share of its area. 1 keeps it whole."""
    rotate: Annotated[float, Field(ge=0, le=180), MOVES_INPUT] = 0
    """Turn each image about its centre by up to this many degrees, either way."""
    colour: Share = 0
    """Scale each image's brightness, contrast and saturation by factors within this much of 1. 0.4 is usual."""
    erase: Share = 0
    """The share of images in which a random rectangle is painted over."""
