"""Images, from files or arrays, decoded once into one array."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import PIL.Image
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.rows import Array, Indices, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import (
    AFTER_PRETRAINED,
    CanBeWarped,
    GeometricAugmentation,
    HasDefaultModel,
    HasPatches,
    ScreensUploads,
)
from trainer.inputs.array.encoder import check_values
from trainer.inputs.base import Augmentation, InputEncoder, Layers
from trainer.inputs.files import FileEncoder, has_file_in_every_row
from trainer.inputs.image import pictures
from trainer.inputs.image.arrays import draw_preview, frame_images, resize_images, to_channels_first
from trainer.inputs.image.files import choose_shape, decode_files, pick_evenly
from trainer.inputs.image.footprint import measure_decoding
from trainer.inputs.image.network import build_image_layers
from trainer.inputs.image.pixel_scale import BYTE, PixelScale, find_extremes
from trainer.inputs.image.published import (
    PRETRAINED_MODEL,
    PRETRAINED_SIDE,
    Framer,
    Framing,
    make_framer,
    measure_frame,
)
from trainer.inputs.image.settings import ImageAugmentations, ImageConfig, Images, image_config
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes

if TYPE_CHECKING:
    from torch import Tensor

FEW_IMAGES = 20_000
DEFAULT_SHIFT = 0.06
UPLOAD_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
"""The image formats that a server accepts. For some of the others that Pillow opens, it would run another program."""
FILES_MEASURED = 128
PATCHES_ACROSS = 8


class ImageEncoder(FileEncoder, CanBeWarped, HasDefaultModel, ScreensUploads, HasPatches, kind="image"):
    """An input of images, which the network gets as `(channels, height, width)`, on the scale of their own pixels."""

    medium = Images

    channels: int
    height: int
    width: int
    eight_bit: bool = True
    """Whether the training pixels were bytes."""
    scale: PixelScale | None = None
    """The range of the training pixels. Later images on another scale are refused."""
    files_to_bytes: bool = False
    """Whether 16-bit and float image files are brought to 8 bits, in place of keeping their values."""
    framing: Framing | None = None
    """How images are resized and cropped for a pretrained model, or `None` if they are not prepared for one."""
    shadow: bool = True
    """Whether the light parts of a transparent image get a shadow, so that they show on the white background."""

    @classmethod
    def recognises(cls, field: TrainingField) -> bool:
        """Accept image files, and arrays whose samples have three axes.

        Samples with two axes are accepted if the field's type is `image`. Without a declared type, they must be uint8,
        or the field's name must start with `image`.
        """
        if not field.is_array:
            return field.type == "image"
        if isinstance(field.array, Ragged) or field.array.ndim < 3:
            return False
        looks_so = field.array.dtype == np.uint8 or field.name.lower().startswith("image")
        return field.array.ndim == 4 or (field.type == "image" if field.type else looks_so)

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,) = fields
        if field.is_array:
            return cls._fit_array(field.name, values_of(field.array), field.training, image_config(data))
        return cls._fit_files(field.column, image_config(data))

    @classmethod
    def _fit_files(cls, paths: pl.Series, config: ImageConfig) -> Self:
        channels, height, width = shape = choose_shape(paths, config)
        measured = decode_files(pick_evenly(paths, FILES_MEASURED), shape, shadow=config.shadow)
        return cls(
            name=paths.name,
            channels=channels,
            height=height,
            width=width,
            eight_bit=measured.dtype == np.uint8,
            scale=PixelScale.fit(find_extremes(measured)),
            shadow=config.shadow,
        )

    @classmethod
    def _fit_array(cls, name: str, array: Array, training: Indices, config: ImageConfig) -> Self:
        images = to_channels_first(array)
        height, width = config.size or images.shape[2:]
        return cls(
            name=name,
            channels=config.channels or images.shape[1],
            height=height,
            width=width,
            eight_bit=images.dtype == np.uint8,
            scale=PixelScale.fit(find_extremes(images)[training]),
            shadow=config.shadow,
        )

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> InputEncoder | None:
        if card.medium != "images":
            return None
        channels = card.config.get("num_channels", 3)
        if not self.eight_bit or not pictures.can_convert(self.channels, channels):
            problem = f"`{card.source.model}` takes ordinary pictures, and those of `{self.name}` are not"
            raise InputError(problem, fix="give grey or RGB pixels of 8 bits")
        size = image_config(data).size
        framing: Framing = "stretched" if size or data.prepared_for[self.name].whole else "processor"
        height, width = size or measure_frame(card, framing)
        return self.clone(card=card, channels=channels, height=height, width=width, framing=framing)

    def _make_framer(self) -> Framer | None:
        return make_framer(self.card, self.framing, self.shape) if self.card and self.framing else None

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
        if self.framing == "processor" and self.name in rows.arrays:
            frame = self._make_framer()
            assert frame is not None
            return frame_images(images, self.shape, frame, shadow=self.shadow)
        return (
            images
            if images.shape[1:] == self.shape
            else resize_images(images, self.shape, shadow=self.shadow)
        )

    def decoded_bytes(self, rows: Rows) -> Array | int:
        if not has_file_in_every_row(rows, self.name):
            return 0
        measure = partial(measure_decoding, shape=self.shape, by_processor=self.framing is not None)
        return np.array(list(map(measure, rows.column(self.name))))

    def _from_files(self, rows: Rows) -> Array:
        if self.channels not in pictures.CHANNELS:
            fix = f"give an array of samples of shape {self.shape}"
            raise InputError(f"files cannot give {self.channels} channels", fix=fix, place=rows.table.source)
        return decode_files(
            self.require_files(rows),
            self.shape,
            shadow=self.shadow,
            to_bytes=self.files_to_bytes,
            frame=self._make_framer(),
            source=rows.table.source,
        )

    def _from_array(self, array: Array, source: str) -> Array:
        images = to_channels_first(array) if array.ndim in (3, 4) else array
        if images.ndim != 4 or not pictures.can_convert(images.shape[1], self.channels):
            problem = f"`{self.name}` holds samples of shape {array.shape[1:]}, not {self.shape}"
            fix = "give images with that many channels; only grey, RGB and RGBA are converted"
            raise InputError(problem, fix=fix, place=source)
        return images

    def treatments(self) -> dict[str, str]:
        return {self.name: f"image of {self.channels} x {self.height} x {self.width}"}

    def default_layers(self) -> Layers:
        return build_image_layers(self.height, self.width)

    def pretrained_layers(self, read_rows: Callable[[], Rows] | None = None) -> Layers | None:
        is_ordinary = self.eight_bit and self.channels in pictures.CHANNELS
        return [{"type": "pretrained", "model": PRETRAINED_MODEL}, *AFTER_PRETRAINED] if is_ordinary else None

    def pretrained_settings(self, data: DataConfig) -> dict[str, Any]:
        config = image_config(data)
        return {"image": config.clone(size=config.size or PRETRAINED_SIDE)}

    def screen_upload(self, content: bytes) -> None:
        try:
            PIL.Image.open(io.BytesIO(content), formats=UPLOAD_FORMATS)
        except PIL.Image.DecompressionBombError:
            raise OverflowError("the image has too many pixels; send a smaller one") from None

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        """Shift the images of a small data set. There are no flips, since a mirrored digit or letter is another one."""
        return {"shift": DEFAULT_SHIFT} if training_rows < FEW_IMAGES else {}

    def geometric_augmentation(self, config: AugmentConfig) -> GeometricAugmentation | None:
        from trainer.inputs.image.augmentation import ImageWarp

        own = ImageAugmentations.of(config)
        if not (config.shift or own.flip or own.crop < 1 or own.rotate):
            return None
        return partial(ImageWarp, shift=config.shift, flip=own.flip, crop=own.crop, rotate=own.rotate)

    def augmentation(self, config: AugmentConfig) -> Augmentation | None:
        from trainer.inputs.image.augmentation import erase_rectangles, jitter_colours

        own = ImageAugmentations.of(config)
        black, white = (0, BYTE) if self.eight_bit else (self.scale.low if self.scale else 0, None)

        def change(images: "Tensor") -> "Tensor":
            images = jitter_colours(images, own.colour, black, white) if own.colour else images
            return erase_rectangles(images, own.erase) if own.erase else images

        return change if own.colour or own.erase else None

    def ports(self) -> list[Port]:
        def read(rows: Rows) -> Array:
            images = self.encode(rows, Tally())
            if self.eight_bit and not np.array_equal(images, images.round().clip(0, 255)):
                problem = f"`{self.name}` has pixels that are not bytes, and the exported model takes uint8"
                raise InputError(problem, fix="give whole numbers from 0 to 255", place=rows.table.source)
            return images

        colours = {1: "grey", 3: "RGB"}.get(self.channels, f"{self.channels} channels")
        resizing = f"resize it to {self.height} high and {self.width} wide (bilinear, antialiased)"
        if self.card and self.framing in ("processor", "unscaled"):
            resizing = f"resize and crop it with the image processor of {self.card.source.model}"
        if self.eight_bit:
            ground = "white (with a shadow under its light parts)" if self.shadow else "white"
            preparing = f"turn a picture upright, put it on {ground}, convert it to {colours}, and {resizing}"
            meaning = f"pixels from 0 to 255, channels first; {preparing}"
            return [Port(self.name, "uint8", self.shape, meaning, read)]
        scale = f"the scale of training ({self.scale})" if self.scale else "the scale of training"
        preparing = f"turn a picture upright, convert it to {colours}, and {resizing}"
        meaning = f"pixels on {scale}, channels first; {preparing}; NaN is missing"
        return [Port(self.name, "float32", self.shape, meaning, read)]

    def probe(self, probes: Probes) -> Probe:
        values = probes.numbers(self.name, (probes.samples, *self.shape))
        if scale := self.scale:  # `encode` refuses pixels that do not span the range of training
            values = values.clip(scale.low, scale.high)
            values.flat[:2] = scale.low, scale.high
        if self.eight_bit:
            return {self.name: np.nan_to_num(values).clip(0, 255).astype(np.uint8)}
        return {self.name: values.astype(np.float32)}

    def preview_picture(self, sample: Array) -> bytes:
        return draw_preview(sample)

    def find_usual(self, values: Array) -> Array:
        """Give the mean of each channel."""
        return super().find_usual(np.moveaxis(values, 1, -1))[:, None, None]

    @property
    def patch_grid(self) -> tuple[int, int]:
        return min(self.height, PATCHES_ACROSS), min(self.width, PATCHES_ACROSS)

    def keep_patches(self, sample: Array, blank: Array, is_kept: Array) -> Array:
        rows = np.arange(self.height) * is_kept.shape[1] // self.height
        columns = np.arange(self.width) * is_kept.shape[2] // self.width
        return np.where(is_kept[:, None, rows[:, None], columns], sample, blank)
