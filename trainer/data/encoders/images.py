"""Images, from files or arrays, decoded once into one array."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, Self

import numpy as np
import polars as pl

from layers.errors import InputError, Mistake, Mistakes
from layers.kinds.boundary.spec import Input
from trainer.config.data import ImageConfig
from trainer.data import pictures
from trainer.data.allocation import allocate
from trainer.data.encoders.arrays import check_values
from trainer.data.encoders.base import InputEncoder
from trainer.data.encoders.pixel_scale import PixelScale, extremes
from trainer.data.rows import Array, Indices, Rows, values_of
from trainer.data.tally import Tally
from trainer.processes import usable_cores

DEFAULT_SIDE = 64
HEADERS_READ = 1000
FILES_MEASURED = 128
MAX_CHANNELS_LAST = 4
BROKEN_SHOWN = 5


def channels_first(images: Array) -> Array:
    """A view as `(samples, channels, height, width)`, from that, from channels last, or from no channel axis."""
    if images.ndim == 3:
        return images[:, None]
    return images.transpose(0, 3, 1, 2) if images.shape[3] <= MAX_CHANNELS_LAST < images.shape[1] else images


class Images(InputEncoder):
    type: Literal["images"] = "images"
    channels: int
    height: int
    width: int
    eight_bit: bool = True
    """Whether the training pixels were bytes."""
    scale: PixelScale | None = None
    """The range of the training pixels. Later images on another scale are refused."""
    files_to_bytes: bool = False
    """Whether 16-bit and float files are brought to 8 bits, in place of keeping their values."""

    @classmethod
    def fit_files(cls, paths: pl.Series, config: ImageConfig) -> Self:
        """Small images of one size keep it, and others are scaled to a square. Colour is kept if there is any."""
        shapes = set(map(pictures.shape_of_file, _spread(paths, HEADERS_READ)))
        sizes = {shape[1:] for shape in shapes}
        longest = max(map(max, sizes))
        is_kept = len(sizes) == 1 and longest <= DEFAULT_SIDE
        height, width = config.size or (sizes.pop() if is_kept else [min(longest, DEFAULT_SIDE)] * 2)
        shaped = cls(name=paths.name, channels=config.channels or max(shapes)[0], height=height, width=width)
        measured = shaped._decoded(_spread(paths, FILES_MEASURED), source="")
        return shaped.clone(eight_bit=measured.dtype == np.uint8, scale=PixelScale.fit(extremes(measured)))

    @classmethod
    def fit_array(cls, name: str, array: Array, training: Indices, config: ImageConfig) -> Self:
        images = channels_first(array)
        height, width = config.size or images.shape[2:]
        return cls(
            name=name,
            channels=config.channels or images.shape[1],
            height=height,
            width=width,
            eight_bit=images.dtype == np.uint8,
            scale=PixelScale.fit(extremes(images)[training]),
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    def signature(self) -> Input:
        return Input(shape=list(self.shape), standardize=True)

    def encode(self, rows: Rows, tally: Tally) -> Array:
        source = rows.table.source
        if self.name in rows.arrays:
            images = self._from_array(values_of(rows.arrays[self.name]), source)
        else:
            images = self._from_files(rows)
        check_values(self.name, images, source, tally)
        if self.scale:
            self.scale.check(self.name, images, source, from_bytes=self.eight_bit)
        return images if images.shape[1:] == self.shape else self._resized(images)

    def _from_files(self, rows: Rows) -> Array:
        if self.channels not in pictures.CHANNELS:
            fix = f"give an array of samples of shape {self.shape}"
            raise InputError(f"files cannot give {self.channels} channels", fix=fix, place=rows.table.source)
        paths = rows.column(self.name)
        if paths.has_nulls():
            place = rows.table.place(paths.is_null().arg_true()[0])
            raise InputError(f"`{self.name}` is blank", fix="give every row an image", place=place)
        return self._decoded(paths, rows.table.source)

    def _decoded(self, paths: pl.Series, source: str) -> Array:
        """The first file that can be read sets the depth, which all the others must share."""
        first, depth = ("", "8-bit") if self.files_to_bytes else _first_depth(paths)
        images = allocate((len(paths), *self.shape), np.uint8 if depth == "8-bit" else np.float32)
        mistakes, other_depths = Mistakes(), {}

        def decode(row: int, path: str) -> None:
            with mistakes.gather():
                if self.files_to_bytes:
                    images[row] = pictures.decode_to_bytes(path, self.shape)
                    return
                pixels, own_depth = pictures.decode(path, self.shape)
                if own_depth == depth:
                    images[row] = pixels
                else:
                    other_depths[path] = own_depth

        with ThreadPoolExecutor(usable_cores()) as pool:  # Pillow lets go of the interpreter while it decodes
            list(pool.map(decode, range(len(paths)), paths))
        shown = Mistakes(sorted(set(mistakes), key=str))
        if more := shown[BROKEN_SHOWN:]:
            problem = f"{len(more):,} more of the images cannot be read"
            shown[BROKEN_SHOWN:] = [Mistake(problem, more[0].fix, place=source)]
        if other_depths:
            other = min(other_depths)
            problem = f"the image has {other_depths[other]} pixels, but {first} has {depth} ones"
            shown.append(Mistake(problem, "save all the images at one depth and scale", place=other))
        shown.raise_any()
        return images

    def _from_array(self, array: Array, source: str) -> Array:
        images = channels_first(array) if array.ndim in (3, 4) else array
        if images.ndim != 4 or not pictures.can_convert(images.shape[1], self.channels):
            problem = f"`{self.name}` holds samples of shape {array.shape[1:]}, not {self.shape}"
            fix = "give images with that many channels; only grey, RGB and RGBA are converted"
            raise InputError(problem, fix=fix, place=source)
        return images

    def _resized(self, images: Array) -> Array:
        resized = allocate((len(images), *self.shape), np.uint8 if images.dtype == np.uint8 else np.float32)
        for slot, image in zip(resized, images, strict=True):
            slot[:] = pictures.refitted(image, self.shape)
        return resized

    def treatments(self) -> dict[str, str]:
        return {self.name: f"image of {self.channels} x {self.height} x {self.width}"}


def _spread(paths: pl.Series, most: int) -> pl.Series:
    """At most that many of the paths, evenly spaced."""
    known = paths.drop_nulls()
    return known.gather_every(math.ceil(len(known) / most))


def _first_depth(paths: pl.Series) -> tuple[str, pictures.Depth]:
    for path in paths:
        with suppress(InputError):  # decoding reports all the broken files together
            return path, pictures.depth_of_file(path)
    return "", "8-bit"
