"""About how much memory it takes to decode an image file, judged from its header."""

from PIL import ExifTags, Image, ImageFile

from trainer.inputs.image import pictures

GREY, COLOUR, TRANSPARENT, WIDE_GREY, WIDE_COLOUR = 8, 12, 24, 32, 96
"""The bytes of memory that decoding needs per pixel, for each kind of image. `WIDE` means more than 8 bits.

The figures include all the copies that decoding makes.
"""
JPEG_COEFFICIENTS = 6
"""The bytes that a progressive JPEG needs for every pixel, even if it is decoded at a fraction of its size."""
RESIZING = 64
"""The bytes that resizing needs for each row and each column of a picture."""


def count_pixels(source: str | bytes) -> int:
    """Count an image file's pixels from its header.

    EXIF tags are not read, since Pillow would decode a PNG for them.
    """
    with pictures.open_image(source) as image:
        return image.width * image.height


def measure_decoding(source: str | bytes, shape: pictures.ImageShape, *, by_processor: bool) -> float:
    """Estimate the bytes of memory that it takes to decode an image file to `shape`.

    `by_processor` is for a published model's processor, which takes the whole picture and may enlarge its shorter
    side.
    """
    with pictures.open_image(source) as image:
        held = JPEG_COEFFICIENTS * image.width * image.height if image.info.get("progressive") else 0
        if by_processor:
            enlarged = max(shape[1:]) ** 2 * max(image.size) / min(image.size)
            held += int(COLOUR * (image.width * image.height + 2 * enlarged))
        else:
            pictures.request_draft(image, shape)
        pixels = max(image.width * image.height, _count_tile_pixels(image))
        return held + pixels * _estimate_pixel_bytes(image) + RESIZING * sum(image.size)


def _count_tile_pixels(image: Image.Image) -> int:
    """Count the pixels of a TIFF's tile, if any. A tile is decoded whole, even if it is larger than the picture."""
    tags = getattr(image, "tag_v2", {})
    width, length = tags.get(ExifTags.Base.TileWidth), tags.get(ExifTags.Base.TileLength)
    return width * length if isinstance(width, int) and isinstance(length, int) else 0


def _estimate_pixel_bytes(image: ImageFile.ImageFile) -> int:
    is_grey = pictures.count_channels(image) == 1
    if pictures.depth_of(image) != "8-bit":
        return WIDE_GREY if is_grey else WIDE_COLOUR
    return TRANSPARENT if image.has_transparency_data else GREY if is_grey else COLOUR
