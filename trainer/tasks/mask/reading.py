"""From the pixels of a mask file to classes, as the settings and the training masks say."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layers.options import Options
from layers.tasks.mask.spec import IGNORED
from trainer.data.rows import Array
from trainer.tasks.mask.files import Contents, MaskFile
from trainer.tasks.mask.legend import Legend
from trainer.tasks.mask.placement import RowImage
from trainer.tasks.mask.settings import MaskConfig, parse_pixel
from trainer.tasks.mask.threshold import BACKGROUND, LEFT_OUT, OBJECT


class MaskReader(Options):
    config: MaskConfig
    legend: Legend

    @cached_property
    def ignored(self) -> list[str]:
        return [self.legend.label_of(each) for each in self.config.ignore or ()]

    @cached_property
    def listed(self) -> set[str] | None:
        """All the classes, if the settings leave none to be found in the files."""
        if self.config.threshold:
            return {str(BACKGROUND), str(OBJECT)}
        if isinstance(self.config.classes, list):
            return set(map(self.legend.label_of, self.config.classes)) - set(self.ignored)
        return None

    @cached_property
    def joined(self) -> dict[str, str]:
        """The class of each value that the settings map onto another."""
        label_of, classes = self.legend.label_of, self.config.classes
        pairs = classes.items() if isinstance(classes, dict) else ()
        return {label_of(parse_pixel(pixel)): label_of(other) for pixel, other in pairs}

    def read(self, path: str) -> MaskFile:
        return MaskFile.read(path, self.config)

    def classes(self, contents: Contents) -> list[str | None]:
        """The class of each of a file's distinct pixels, or None for one that is ignored."""
        ignored = [str(LEFT_OUT)] if self.config.threshold else self.ignored
        pairs = ((label, self.joined.get(label, label)) for label in self.legend.labels(contents))
        return [None if label in ignored or joined in ignored else joined for label, joined in pairs]


@dataclass(frozen=True)
class TrueMask:
    """The mask of one row. It is read again whenever it is scored, so that no split holds masks in their full size."""

    path: str
    image: RowImage
    reader: MaskReader
    code_of: Mapping[str, int]

    def read_codes(self) -> Array:
        """`(height, width)` of codes, in the size of the upright image."""
        mask = self.reader.read(self.path)
        pixels = self.image.align(mask, self.reader.config.drawn_on)
        return self.code_table(self.reader.classes(mask.contents))[mask.to_positions(pixels)]

    def code_table(self, classes: list[str | None]) -> Array:
        """The code of each of the file's distinct pixels, given their classes."""
        return np.array([self.code_of.get(label or "", IGNORED) for label in classes], np.uint8)
