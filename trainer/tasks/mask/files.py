"""Reading mask files, and writing predictions as PNG files. A class is named by its value, such as `3` or `#rrggbb`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from PIL import Image, ImageColor

from layers.errors import InputError
from layers.tasks.mask.spec import IGNORED
from trainer.data.rows import Array
from trainer.inputs.image.pictures import open_image, resize, to_png
from trainer.inputs.image.upright_opaque import orientation_of, turn_upright
from trainer.tasks.mask.settings import MaskConfig
from trainer.tasks.mask.threshold import apply_threshold, check_threshold

Storage = Literal["grey", "palette", "colour"]
Size = tuple[int, int]
"""The height and the width of a mask or an image."""

MAX_CLASSES = IGNORED
USE_THRESHOLD = (
    "for one kind of object, set `data.mask.threshold=0.5`, which cuts each mask at half its highest value"
)
SHARPEN = f"{USE_THRESHOLD}. Otherwise save it from its source as PNG, and resize it by nearest neighbour"


def format_colour(red: int, green: int, blue: int, alpha: int = 255) -> str:
    """Write a colour as `#rrggbb`, or `#rrggbbaa` unless it is opaque. All wholly transparent colours become one.

    >>> format_colour(128, 0, 255), format_colour(9, 9, 9, 0)
    ('#8000ff', '#00000000')
    """
    channels = [red, green, blue] if alpha == 255 else [red, green, blue, alpha]
    return "#" + bytes(channels if alpha else 4).hex()


def to_grey_level(colour: str) -> int | None:
    """Return the level of a `#rrggbb` colour that is a grey, or `None` for any other colour."""
    return int(colour[1:3], 16) if colour[1:] == 3 * colour[1:3] else None


def sort_classes(labels: Iterable[str]) -> list[str]:
    """Sort the names of mask classes, with shorter ones first, so that 9 comes before 10."""
    return sorted(labels, key=lambda label: (len(label), label))


class Contents(NamedTuple):
    """The distinct values that one mask file holds, and how the file stores them."""

    storage: Storage
    colours: Mapping[int, str]
    """The colour of each distinct pixel value, in rising order of the values. In a grey file the colours are empty."""


@dataclass(frozen=True)
class MaskFile:
    path: str
    pixels: Array
    """The upright mask, as `(height, width)` of grey values, palette entries, or RGBA packed into one number."""
    contents: Contents
    is_turned: bool
    """Whether the mask file has an EXIF orientation of its own, which has been applied to the pixels."""

    @classmethod
    def read(cls, path: str, config: MaskConfig) -> Self:
        with open_image(path) as file:
            is_turned = orientation_of(file) != 1
            image, is_jpeg = turn_upright(file), file.format in ("JPEG", "MPO")
        storage: Storage
        if config.threshold:
            if not is_jpeg:  # whose blank masks may hold a stray 1
                check_threshold(image, config.threshold, path)
            storage, pixels = "grey", apply_threshold(image, config.threshold, config.ignore or ())
        else:
            storage, pixels = _read_stored_pixels(image, path)
        is_new = np.append(True, pixels.ravel()[1:] != pixels.ravel()[:-1])  # far fewer to sort than all
        values = np.unique(pixels.ravel()[is_new])
        if not config.threshold:
            max_values = MAX_CLASSES if isinstance(config.classes, list) else config.max_values
            _check_sharpness(path, pixels, len(values), max_values, is_jpeg)
        return cls(path, pixels, Contents(storage, _list_colours(image, storage, values)), is_turned)

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]

    def to_positions(self, pixels: Array) -> Array:
        """Replace each pixel by its index among the mask file's distinct values, as uint8."""
        values = np.array(list(self.contents.colours), pixels.dtype)
        if pixels.dtype != np.uint8:
            return np.searchsorted(values, pixels).astype(np.uint8)
        table = np.searchsorted(values, np.arange(256)).tolist()
        return np.asarray(Image.fromarray(pixels).point(table))  # many times as fast


def _read_stored_pixels(image: Image.Image, path: str) -> tuple[Storage, Array]:
    if image.mode == "F":
        values = np.asarray(image)
        if (values % 1 != 0).any():
            raise InputError("the mask has pixels that are not whole numbers", fix=SHARPEN, place=path)
        return "grey", values.astype(np.int64)
    if image.mode == "P":
        return "palette", np.asarray(image)
    if image.mode in ("1", "L") or image.mode.startswith("I"):
        return "grey", np.asarray(image.convert("L") if image.mode == "1" else image)
    return "colour", np.asarray(image.convert("RGBA")).view(np.uint32)[..., 0]


def _list_colours(image: Image.Image, storage: Storage, values: Array) -> dict[int, str]:
    if storage == "grey":
        return dict.fromkeys(values.tolist(), "")
    if storage == "palette":
        swatch = image.resize((len(values), 1))
        swatch.putdata(values.tolist())
        channels = np.asarray(swatch.convert("RGBA"))[0]
    else:
        channels = values[:, None].view(np.uint8)
    return {
        value: format_colour(*each) for value, each in zip(values.tolist(), channels.tolist(), strict=True)
    }


def _check_sharpness(path: str, pixels: Array, count: int, max_values: int, is_jpeg: bool) -> None:
    """Raise `InputError` for a mask with values that compression or smoothing invented.

    Real classes fill regions, while invented values lie scattered along the edges.
    """
    if is_jpeg and count > 2:
        problem = f"the mask has {count:,} different values, since JPEG compression blurs the classes"
        raise InputError(problem, fix=SHARPEN, place=path)
    problem = f"the mask has {count:,} different values, as JPEG compression or smooth resizing makes"
    if count > MAX_CLASSES:
        raise InputError(f"{problem}; the limit is {MAX_CLASSES}", fix=SHARPEN, place=path)
    if count > max_values and 2 * _count_values_in_regions(pixels) < count:
        fix = f"{SHARPEN}. If they all are classes, raise `data.mask.max_values`"
        raise InputError(problem, fix=fix, place=path)


def _count_values_in_regions(pixels: Array) -> int:
    """Count the values of a mask that have a pixel equal to all its four neighbours."""
    inner = pixels[1:-1, 1:-1]
    neighbours = pixels[:-2, 1:-1], pixels[2:, 1:-1], pixels[1:-1, :-2], pixels[1:-1, 2:]
    return len(np.unique(inner[np.logical_and.reduce([inner == each for each in neighbours])]))


def turn_pixels(pixels: Array, orientation: int) -> Array:
    """Turn and mirror pixels as a viewer would show an image with that EXIF orientation."""
    pixels = pixels.T if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def resize_nearest(pixels: Array, size: Size) -> Array:
    """Resize a mask by nearest neighbour.

    A new pixel takes the old one under its centre, so it lines up with the image.

    >>> resize_nearest(np.arange(6)[None], (1, 2))
    array([[1, 4]])
    """
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for old, new in zip(pixels.shape, size, strict=True)
    )
    return np.asarray(pixels.take(rows, 0).take(columns, 1))


def choose_likeliest(probabilities: Array, size: Size) -> Array:
    """Choose the likeliest class at each pixel, after resizing `(classes, height, width)` probabilities to `size`.

    Resizing the probabilities, and not the classes, keeps the outlines smooth.
    """
    codes, best = np.zeros(size, np.uint8), np.zeros(size, np.float32)
    for code, plane in enumerate(probabilities.astype(np.float32)):
        if plane.max() < 0.5 / len(probabilities):  # the likeliest class has more than that at every pixel
            continue
        resized = np.asarray(resize(Image.fromarray(plane), *size))
        codes[resized > best] = code
        np.maximum(best, resized, out=best)
    return codes


def as_png(codes: Array, labels: Sequence[str], palette: Mapping[str, str] | None = None) -> bytes:
    """Write class codes as a PNG file, in the classes' own values or colours.

    `palette` gives the values their colours.
    """
    if any(label.startswith("#") for label in labels):
        colours = np.array([ImageColor.getcolor(label, "RGBA") for label in labels], np.uint8)
        image = Image.fromarray(colours[codes] if (colours[:, 3] < 255).any() else colours[:, :3][codes])
    else:
        values = np.array(list(map(int, labels)))
        image = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)[codes])
    if palette and image.mode == "L":
        entries = [ImageColor.getcolor(palette.get(str(entry), "black"), "RGBA") for entry in range(256)]
        image.putpalette(np.array(entries, np.uint8).tobytes(), "RGBA")
    return to_png(image)
