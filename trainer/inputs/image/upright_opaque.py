"""Making a picture upright and opaque, in the same way for a file and for a PIL image."""

import math
import struct

from PIL import ExifTags, Image, ImageChops, ImageFilter

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""The transposition that makes a picture upright, by its EXIF orientation."""
SHADOW_REACH = 1 / 32
"""The width of a transparent picture's shadow, as a share of the longer side, so that the shadow outlasts resizing."""


def orientation_of(image: Image.Image) -> int:
    """Read a picture's EXIF orientation, from 1 to 8. An unreadable one counts as 1, upright, as it does in viewers."""
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1
    return int(orientation) if orientation in TURNS else 1


def turn_upright(image: Image.Image) -> Image.Image:
    """Copy a picture, rotated as its EXIF orientation says, and without EXIF tags.

    This avoids `ImageOps.exif_transpose`, which rewrites the other tags and fails on any that has the wrong type.
    """
    image.load()  # this turns a TIFF already, and drops its orientation
    turn = TURNS.get(orientation_of(image))
    upright = image.copy() if turn is None else image.transpose(turn)
    upright.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return upright


def make_opaque(image: Image.Image, *, shadow: bool) -> Image.Image:
    """Lay a picture that has transparency on white. With `shadow`, its light parts cast a shadow, so that they show."""
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    ground = draw_shadowed_ground(image) if shadow else Image.new("L", image.size, "white")
    return Image.alpha_composite(ground.convert("RGBA"), image)


def draw_shadowed_ground(image: Image.Image) -> Image.Image:
    """Draw a white background for an RGBA picture, with a shadow around the parts lighter than middle grey.

    A plain background of any colour would hide whatever is drawn in that colour.
    """
    lightness = image.convert("L").point(lambda level: max(2 * level - 255, 0))
    blur = ImageFilter.BoxBlur(math.ceil(SHADOW_REACH * max(image.size)))
    shadow = ImageChops.multiply(lightness, image.getchannel("A")).filter(blur)
    return shadow.point(lambda level: max(255 - 2 * level, 0))  # blurring leaves half at an outline
