"""Pictures of lines of writing, which keep their proportions and are read from left to right."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import PIL.Image
import polars as pl

from layers.errors import InputError
from layers.kinds.boundary.spec import Input
from layers.kinds.pretrained.card import ModelCard
from trainer.config.data import AugmentConfig, DataConfig
from trainer.data.rows import Array, Ragged, Rows, TrainingField, values_of
from trainer.data.tally import Tally
from trainer.inputs.abilities import ChangesLengths, ScreensUploads, SequenceAugmentation
from trainer.inputs.base import InputEncoder, Layers, load_packaged_body
from trainer.inputs.files import FileEncoder, process_files
from trainer.inputs.image import pictures
from trainer.inputs.image.arrays import to_channels_first
from trainer.inputs.image.encoder import ImageEncoder
from trainer.inputs.image.settings import Images, image_config
from trainer.inputs.ports import Port
from trainer.inputs.probes import Probe, Probes
from trainer.tasks.sequence.settings import SequenceAugmentations

DEFAULT_HEIGHT = 32
MAX_COLUMNS = 16_384
PROBE_COLUMNS_PER_STEP = 3


class LineEncoder(FileEncoder, ChangesLengths, ScreensUploads, kind="line"):
    """An input of pictures of one height and any width, as their columns: `(width, height * channels)`."""

    medium = Images

    channels: int
    height: int
    shadow: bool

    @classmethod
    def fit(cls, fields: Sequence[TrainingField], data: DataConfig) -> Self:
        (field,), config = fields, image_config(data)
        height = config.size[0] if config.size else DEFAULT_HEIGHT
        return cls(name=field.name, channels=config.channels or 1, height=height, shadow=config.shadow)

    @property
    def _widest(self) -> ImageEncoder:
        """The encoder of the same files at the greatest width, which bounds what decoding takes."""
        return ImageEncoder(name=self.name, channels=self.channels, height=self.height, width=MAX_COLUMNS)

    def prepared_for(self, card: ModelCard, field: TrainingField, data: DataConfig) -> InputEncoder | None:
        return ImageEncoder.fit([field], data).prepared_for(card, field, data)

    def signature(self) -> Input:
        return Input(shape=[None, self.height * self.channels], standardize=True)

    def encode(self, rows: Rows, tally: Tally) -> Ragged:
        lines = process_files(
            self._make_reader(rows), range(len(rows)), noun="images", source=rows.table.source
        )
        features = self.height * self.channels
        columns = [each.transpose(2, 1, 0).reshape(-1, features) for each in lines]
        values = np.concatenate([np.empty((0, features), np.uint8), *columns])
        return Ragged(values, np.array(list(map(len, columns)), np.intp))

    def _make_reader(self, rows: Rows) -> Callable[[int], Array]:
        """Make a function from the number of a row to its line's bytes, `(channels, height, width)`."""
        if self.name not in rows.arrays:
            files = self.require_files(rows)
            return lambda row: pictures.decode_to_bytes(
                files[row],
                self._scale(pictures.read_shape(files[row]), rows.table.place(row)),
                shadow=self.shadow,
            )
        images = to_channels_first(values_of(rows.arrays[self.name]))
        if images.dtype != np.uint8 or not pictures.can_convert(images.shape[1], self.channels):
            problem = f"`{self.name}` holds no ordinary pictures, and a line of writing must be one"
            raise InputError(problem, fix="give grey or RGB pixels as uint8", place=rows.table.source)
        shape = self._scale(images.shape[1:], rows.table.source)
        return lambda row: pictures.fit_pixels(images[row], shape, shadow=self.shadow)

    def _scale(self, shape: Sequence[int], place: str) -> pictures.ImageShape:
        _, height, width = shape
        if (columns := max(round(width * self.height / height), 1)) > MAX_COLUMNS:
            problem = f"at a height of {self.height}, the image is {columns:,} wide, and the limit is {MAX_COLUMNS:,}"
            raise InputError(problem, fix="cut it into shorter lines", place=place)
        return self.channels, self.height, columns

    def decoded_bytes(self, rows: Rows) -> Array | int:
        return self._widest.decoded_bytes(rows)

    def screen_upload(self, content: bytes) -> None:
        self._widest.screen_upload(content)

    def treatments(self) -> dict[str, str]:
        return {self.name: f"image of a line, {self.height} high and of any width"}

    def default_layers(self) -> Layers:
        first, *rest = load_packaged_body("ctc_lines")
        return [first | {"channels": self.channels}, *rest, "global_pool"]

    def default_augmentation(self, training_rows: int) -> dict[str, Any]:
        return {"stretch": 0.12, "shift": 0.05}

    def sequence_augmentation(self, config: AugmentConfig) -> SequenceAugmentation | None:
        from trainer.tasks.sequence.stretching import stretch_lines

        share = SequenceAugmentations.of(config).stretch
        return (
            partial(stretch_lines, share=share, shift=config.shift, channels=self.channels)
            if share or config.shift
            else None
        )

    def ports(self) -> list[Port]:
        colours = "grey" if self.channels == 1 else "RGB"
        meaning = (
            f"the columns of a picture from left to right, each from top to bottom, as pixels from 0 to 255; turn it "
            f"upright, put it on white, convert it to {colours}, and resize it in proportion to {self.height} high "
            "(bilinear, antialiased)"
        )
        shape = None, self.height * self.channels
        return [Port(self.name, "uint8", shape, meaning, lambda rows: self.encode(rows, Tally()))]

    def probe(self, probes: Probes) -> Probe:
        widths = 1 + PROBE_COLUMNS_PER_STEP * probes.lengths
        noise = [probes.random.integers(0, 256, (self.height, width), np.uint8) for width in widths]
        return {self.name: pl.Series([pictures.to_png(PIL.Image.fromarray(each)) for each in noise])}

    def preview_picture(self, sample: Array) -> bytes:
        pixels = sample.reshape(len(sample), self.height, self.channels).transpose(1, 0, 2)
        return pictures.to_png(PIL.Image.fromarray(pixels[..., 0] if self.channels == 1 else pixels))
