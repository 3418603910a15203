"""About how much memory it takes to decode an image file, judged from its header."""

from PIL import ExifTags, Image, ImageFile

from trainer.inputs.image import pictures

GREY, COLOUR, TRANSPARENT, WIDE_GREY, WIDE_COLOUR = 8, 12, 24, 32, 96
"""The bytes of a pixel in all the copies that decoding makes."""
JPEG_COEFFICIENTS = 6
"""A progressive JPEG keeps these for every pixel, even if it is decoded at a fraction of its size."""
RESIZING = 64
"""For each row and column."""


def count_pixels(source: str | bytes) -> int:
    """It reads no EXIF tags, for which Pillow would decode a PNG."""
    with pictures.opened(source) as image:
        return image.width * image.height


def measure_decoding(source: str | bytes, shape: pictures.ImageShape, *, by_processor: bool) -> float:
    """In bytes. A published model's processor takes the whole picture, and may enlarge its shorter side."""
    with pictures.opened(source) as image:
        held = JPEG_COEFFICIENTS * image.width * image.height if image.info.get("progressive") else 0
        if by_processor:
            enlarged = max(shape[1:]) ** 2 * max(image.size) / min(image.size)
            held += int(COLOUR * (image.width * image.height + 2 * enlarged))
        else:
            pictures.draft_for(image, shape)
        pixels = max(image.width * image.height, _tile_pixels(image))
        return held + pixels * _pixel_bytes(image) + RESIZING * sum(image.size)


def _tile_pixels(image: Image.Image) -> int:
    """The tiles of a TIFF are decoded whole, even if they are larger than the picture."""
    tags = getattr(image, "tag_v2", {})
    width, length = tags.get(ExifTags.Base.TileWidth), tags.get(ExifTags.Base.TileLength)
    return width * length if isinstance(width, int) and isinstance(length, int) else 0


def _pixel_bytes(image: ImageFile.ImageFile) -> int:
    is_grey = pictures.count_channels(image) == 1
    if pictures.depth_of(image) != "8-bit":
        return WIDE_GREY if is_grey else WIDE_COLOUR
    return TRANSPARENT if image.has_transparency_data else GREY if is_grey else COLOUR
