"""Decoding and resizing one image. 8-bit pixels stay bytes, and deeper ones become float32 of the same values."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from layers.errors import InputError
from trainer.data.rows import Array
from trainer.inputs.image.upright_opaque import (
    draw_shadowed_ground,
    make_opaque,
    orientation_of,
    turn_upright,
)

ImageShape = tuple[int, int, int]
"""The channels, the height and the width of an image."""
Depth = Literal["8-bit", "16-bit or signed", "float"]

CHANNELS = (1, 3)
MAX_PIXELS = 150_000_000
WIDE_WHITE = 2**16 - 1
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that swap height and width."""
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
"""The shares of red, green and blue in grey, as Pillow has them for bytes."""
SIGNED = (2,)
"""The value of a TIFF's `SampleFormat` tag for signed integers."""
GDAL_NODATA = 42113
"""The TIFF tag that holds the value which stands for a missing pixel."""
WIDE_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
"""Matches Pillow's raw modes for 16-bit colour. The second group is the byte order."""

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `MAX_PIXELS` decides


@contextmanager
def open_image(source: str | bytes) -> Iterator[ImageFile.ImageFile]:
    """Open an image from its path or its content. Pillow's errors within the block become an `InputError`."""
    path = "an image in memory" if isinstance(source, bytes) else source
    too_large = InputError(f"the image has over {MAX_PIXELS:,} pixels", fix="scale it down", place=path)
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it lies sideways.
        with (
            io.BytesIO(source) if isinstance(source, bytes) else Path(path).open("rb") as file,
            Image.open(file) as image,
        ):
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


def read_header(path: str) -> tuple[ImageShape, int]:
    """Read an image file's shape when it stands upright, and its EXIF orientation, from 1 for upright to 8."""
    with open_image(path) as image:
        orientation = orientation_of(image)
        # Pillow gives the size of a TIFF, and of no other format, already turned.
        width, height = image.size[::-1] if orientation in SIDEWAYS and image.format != "TIFF" else image.size
        return (count_channels(image), height, width), orientation


def read_shape(path: str) -> ImageShape:
    return read_header(path)[0]


def read_depth(path: str) -> Depth:
    with open_image(path) as image:
        return depth_of(image)


def decode(path: str, shape: ImageShape, *, shadow: bool = True) -> tuple[Array, Depth]:
    """Decode an image file to `shape`. Returns the pixels, and the bit depth at which the file stores them."""
    with open_image(path) as image:
        if (depth := depth_of(image)) == "8-bit":
            return _fit_bytes(_load_upright(image, shape), shape, shadow), depth
        values = _decode_wide_colour(path, shadow) if _is_wide_colour(image) else _decode_wide_grey(image)
    if np.isinf(values).any():
        raise InputError("the image has an infinite pixel", fix="correct it, or make it NaN", place=path)
    return _fit_floats(values, shape), depth


def decode_to_bytes(path: str, shape: ImageShape, *, shadow: bool) -> Array:
    """Decode an image file of any depth to 8 bits.

    White is 65,535 in a file of wider integers, and 1 in one of floats.
    """
    with open_image(path) as file:
        image = _load_upright(file, shape)
        if has_wide_mode(image):  # Pillow would clip these values, not scale them
            values = np.asarray(image) * (255.0 if image.mode == "F" else 1 / 257)
            image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
        return _fit_bytes(image, shape, shadow)


def read_whole_picture(path: str, *, shadow: bool) -> Image.Image:
    """Decode an 8-bit image file at its own size, upright and in RGB. A deeper file raises `InputError`."""
    with open_image(path) as image:
        if depth_of(image) != "8-bit":
            raise InputError("the image has over 8 bits", fix="save it in 8 bits, as in training", place=path)
        return to_grey_or_rgb(turn_upright(image), 3, shadow=shadow)


def can_convert(channels: int, wanted: int) -> bool:
    """Whether an image of `channels` channels can be given `wanted` ones. Grey, RGB and RGBA turn into grey or RGB."""
    return channels == wanted or (channels in (*CHANNELS, 4) and wanted in CHANNELS)


def fit_pixels(pixels: Array, shape: ImageShape, *, shadow: bool) -> Array:
    """Bring an array of `(channels, height, width)` to another size, or to another number of channels."""
    if pixels.dtype != np.uint8:
        return _fit_floats(pixels.astype(np.float32), shape)
    if shape[0] not in CHANNELS:
        return np.stack([_resize_plane(plane, shape) for plane in pixels])
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    return _fit_bytes(image, shape, shadow)


def count_channels(image: Image.Image) -> int:
    """Return 1 for a grey picture and 3 for any other. Transparency does not count."""
    return 1 if Image.getmodebase(image.mode) == "L" else 3


def has_wide_mode(image: Image.Image) -> bool:
    """Whether Pillow holds a picture's pixels as floats, or as integers wider than a byte."""
    return image.mode.startswith(("I", "F"))


def to_grey_or_rgb(image: Image.Image, channels: int, *, shadow: bool) -> Image.Image:
    """Convert an 8-bit picture to 1 or 3 channels, after laying any transparent parts on white."""
    return make_opaque(image, shadow=shadow).convert("L" if channels == 1 else "RGB")


def resize(image: Image.Image, height: int, width: int) -> Image.Image:
    """Resize a picture with the filter that all images get: bilinear, and antialiased when shrinking."""
    return image.resize((width, height), Image.Resampling.BILINEAR)


def to_pixels(image: Image.Image, height: int, width: int) -> Array:
    """Resize a picture, and return its pixels as `(channels, height, width)`."""
    return np.atleast_3d(np.asarray(resize(image, height, width))).transpose(2, 0, 1)


def to_png(image: Image.Image, **options: Any) -> bytes:
    """Return the content of a PNG file of the picture. `options` go to Pillow's writer."""
    file = io.BytesIO()
    image.save(file, "png", **options)
    return file.getvalue()


def depth_of(image: ImageFile.ImageFile) -> Depth:
    if image.mode == "F":
        return "float"
    is_wide = image.mode.startswith("I") or _is_wide_colour(image) or _read_sample_format(image) == SIGNED
    return "16-bit or signed" if is_wide else "8-bit"


def _read_sample_format(image: Image.Image) -> object:
    return getattr(image, "tag_v2", {}).get(ExifTags.Base.SampleFormat)


def request_draft(image: Image.Image, shape: ImageShape) -> None:
    """Have a large JPEG decode at a fraction of its size, which is many times faster."""
    side = 2 * max(shape[1:])
    image.draft(None, (side, side))


def _load_upright(image: Image.Image, shape: ImageShape) -> Image.Image:
    request_draft(image, shape)
    return turn_upright(image)


def _decode_wide_grey(image: Image.Image) -> Array:
    """Decode a deep grey image as `(1, height, width)` of float32, with NaN for a GeoTIFF's missing pixels."""
    values = np.asarray(turn_upright(image))
    if image.format == "TIFF" and image.mode in ("L", "I"):  # Pillow gives these modes one sign each
        values = values.view(f"{'i' if _read_sample_format(image) == SIGNED else 'u'}{values.itemsize}")
    values = values.astype(np.float32)
    if nodata := getattr(image, "tag_v2", {}).get(GDAL_NODATA):
        values[values == np.float32(nodata)] = np.nan
    return values[None]


def _is_wide_colour(image: ImageFile.ImageFile) -> bool:
    return any(WIDE_COLOUR.search(str(tile.args)) for tile in image.tile)


def _decode_wide_colour(path: str, shadow: bool) -> Array:
    """Decode a 16-bit colour file as `(channels, height, width)` of float32.

    Pillow keeps only the high byte, so the file is decoded again in the other byte order to get the low one.
    """
    with open_image(path) as first, open_image(path) as second:
        second.tile = [tile._replace(args=_swap_byte_order(tile.args)) for tile in second.tile]
        high, low = turn_upright(first), turn_upright(second)
    values = (256 * np.asarray(high, np.float32) + np.asarray(low, np.float32)).transpose(2, 0, 1)
    if not (shadow and high.mode == "RGBA"):
        return values
    opacity, ground = values[3] / WIDE_WHITE, np.asarray(draw_shadowed_ground(high), np.float32) / 255
    opaque: Array = opacity * values[:3] + (1 - opacity) * ground * WIDE_WHITE
    return opaque


def _swap_byte_order(arguments: Any) -> Any:
    """Swap the byte order in a Pillow decoder's arguments, which are a raw mode or a tuple that starts with one."""
    if isinstance(arguments, tuple):
        return _swap_byte_order(arguments[0]), *arguments[1:]
    other = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}
    return WIDE_COLOUR.sub(lambda mode: mode[1] + other[mode[2]], str(arguments))


def _resize_plane(plane: Array, shape: ImageShape) -> Array:
    return np.asarray(resize(Image.fromarray(plane), shape[1], shape[2]))


def _fit_bytes(image: Image.Image, shape: ImageShape, shadow: bool) -> Array:
    channels, height, width = shape
    return to_pixels(to_grey_or_rgb(image, channels, shadow=shadow), height, width)


def _fit_floats(planes: Array, shape: ImageShape) -> Array:
    """Bring float planes to `shape`. An alpha channel is dropped, since such pixels have no white to be laid on."""
    if len(planes) > shape[0]:
        planes = planes[:3] if shape[0] == 3 else np.tensordot(LUMA, planes[:3], 1)[None]
    return np.broadcast_to(np.stack([_resize_around_gaps(plane, shape) for plane in planes]), shape)


def _resize_around_gaps(plane: Array, shape: ImageShape) -> Array:
    """Resize a plane with NaNs.

    A new pixel is the weighted mean of the known ones under it, or NaN if there are none.
    """
    is_known = ~np.isnan(plane)
    if is_known.all():
        return _resize_plane(plane, shape)
    sums, weights = (
        _resize_plane(np.nan_to_num(plane), shape),
        _resize_plane(is_known.astype(np.float32), shape),
    )
    means: Array = sums / np.where(weights > 0, weights, np.nan)
    return means
