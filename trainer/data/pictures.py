"""Image files and arrays as 8-bit pixels of one size."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from layers.errors import InputError
from trainer.data.rows import Array

CHANNELS = (1, 3)
MAX_PIXELS = 150_000_000
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that swap height and width."""

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `MAX_PIXELS` decides


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    too_large = InputError(f"the image has over {MAX_PIXELS:,} pixels", fix="scale it down", place=path)
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError:
        raise too_large from None
    except FileNotFoundError:
        fix = "check the path; in a table it starts from the table's folder"
        raise InputError("there is no such image", fix=fix, place=path) from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        if error is too_large:
            raise
        reason = "it is in no known format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"the image cannot be read: {reason}", fix="replace it or remove it", place=path
        ) from None


def shape_of_file(path: str) -> tuple[int, int, int]:
    """Channels, height and width when it stands upright, from the header alone."""
    with _opened(path) as image:
        is_sideways = image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS
        width, height = image.size[::-1] if is_sideways else image.size
        return 1 if Image.getmodebase(image.mode) == "L" else 3, height, width


def decode(path: str, shape: tuple[int, int, int]) -> Array:
    with _opened(path) as image:
        side = 2 * max(shape[1:])
        image.draft(None, (side, side))  # a large JPEG decodes many times faster at a fraction of its size
        return _fitted(ImageOps.exif_transpose(image), shape)


def refitted(pixels: Array, shape: tuple[int, int, int]) -> Array:
    """8-bit `(channels, height, width)` in another size or number of channels."""
    return _fitted(Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)), shape)


def _fitted(image: Image.Image, shape: tuple[int, int, int]) -> Array:
    channels, height, width = shape
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit values, not scale them
        values = np.asarray(image) * (255.0 if image.mode == "F" else 1 / 257)
        image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
