"""Images, from files or arrays, decoded once into one array."""

from concurrent.futures import ThreadPoolExecutor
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
from trainer.data.rows import Array, Rows, values_of
from trainer.data.tally import Tally
from trainer.processes import usable_cores

DEFAULT_SIDE = 64
HEADERS_READ = 1000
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
    """Whether the training pixels were bytes, as those of files are. Others can be on any scale."""

    @classmethod
    def fit_files(cls, paths: pl.Series, config: ImageConfig) -> Self:
        """Small images of one size keep it, and others are scaled to a square. Colour is kept if there is any."""
        known = paths.drop_nulls()
        shapes = set(map(pictures.shape_of_file, known.gather_every(-(-len(known) // HEADERS_READ))))
        sizes = {shape[1:] for shape in shapes}
        longest = max(map(max, sizes))
        is_kept = len(sizes) == 1 and longest <= DEFAULT_SIDE
        height, width = config.size or (sizes.pop() if is_kept else [min(longest, DEFAULT_SIDE)] * 2)
        return cls(name=paths.name, channels=config.channels or max(shapes)[0], height=height, width=width)

    @classmethod
    def fit_array(cls, name: str, images: Array, config: ImageConfig) -> Self:
        _, channels, *size = channels_first(images).shape
        height, width = config.size or size
        return cls(
            name=name,
            channels=config.channels or channels,
            height=height,
            width=width,
            eight_bit=images.dtype == np.uint8,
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
        if (images.dtype == np.uint8) != self.eight_bit:
            trained = "ran from 0 to 255" if self.eight_bit else "were not uint8"
            tally.remarks.append(
                f"`{self.name}` has {images.dtype} pixels, and those of training {trained}; they are not rescaled"
            )
        return images

    def _from_files(self, rows: Rows) -> Array:
        if self.channels not in pictures.CHANNELS:
            fix = f"give an array of samples of shape {self.shape}"
            raise InputError(f"files cannot give {self.channels} channels", fix=fix, place=rows.table.source)
        paths = rows.column(self.name)
        for row in paths.is_null().arg_true()[:1]:
            raise InputError(
                f"`{self.name}` is blank", fix="give every row an image", place=rows.table.place(row)
            )
        images, mistakes = allocate((len(rows), *self.shape), np.uint8), Mistakes()

        def decode(row: int, path: str) -> None:
            with mistakes.gather():
                images[row] = pictures.decode(path, self.shape)

        with ThreadPoolExecutor(usable_cores()) as pool:  # Pillow lets go of the interpreter while it decodes
            list(pool.map(decode, range(len(rows)), paths))
        shown = Mistakes(sorted(set(mistakes), key=str))
        if more := shown[BROKEN_SHOWN:]:
            problem = f"{len(more):,} more of the images cannot be read"
            shown[BROKEN_SHOWN:] = [Mistake(problem, more[0].fix, place=rows.table.source)]
        shown.raise_any()
        return images

    def _from_array(self, array: Array, source: str) -> Array:
        images = channels_first(array) if array.ndim in (3, 4) else array
        if images.shape[1:] == self.shape:
            return images
        is_picture = images.ndim == 4 and images.shape[1] in (*pictures.CHANNELS, 4)
        if images.dtype != np.uint8 or not is_picture or self.channels not in pictures.CHANNELS:
            problem = (
                f"`{self.name}` holds {array.dtype} samples of shape {array.shape[1:]}, not {self.shape}"
            )
            fix = "give that shape; only uint8 pixels can be resized, with a `data.image.channels` of 1 or 3"
            raise InputError(problem, fix=fix, place=source)
        resized = allocate((len(images), *self.shape), np.uint8)
        for slot, image in zip(resized, images, strict=True):
            slot[:] = pictures.refitted(image, self.shape)
        return resized

    def treatments(self) -> dict[str, str]:
        return {self.name: f"image of {self.channels} x {self.height} x {self.width}"}
