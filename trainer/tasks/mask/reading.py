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
    """Reads mask files, and names their classes by the settings of `data.mask` and the training masks' legend."""

    config: MaskConfig
    legend: Legend

    @cached_property
    def ignored(self) -> list[str]:
        return [self.legend.label_of(each) for each in self.config.ignore or ()]

    @cached_property
    def listed(self) -> set[str] | None:
        """All the classes if the settings fix them, or `None` if they are to be found in the mask files."""
        if self.config.threshold:
            return {str(BACKGROUND), str(OBJECT)}
        if isinstance(self.config.classes, list):
            return set(map(self.legend.label_of, self.config.classes)) - set(self.ignored)
        return None

    @cached_property
    def joined(self) -> dict[str, str]:
        """For each value that `data.mask.classes` maps onto another, the class that it becomes."""
        label_of, classes = self.legend.label_of, self.config.classes
        pairs = classes.items() if isinstance(classes, dict) else ()
        return {label_of(parse_pixel(pixel)): label_of(other) for pixel, other in pairs}

    def read(self, path: str) -> MaskFile:
        return MaskFile.read(path, self.config)

    def list_classes(self, contents: Contents) -> list[str | None]:
        """Name the class of each distinct pixel value of a mask file, with `None` for a value that is ignored."""
        ignored = [str(LEFT_OUT)] if self.config.threshold else self.ignored
        pairs = ((label, self.joined.get(label, label)) for label in self.legend.name_classes(contents))
        return [None if label in ignored or joined in ignored else joined for label, joined in pairs]


@dataclass(frozen=True)
class TrueMask:
    """The true mask of one row. Its file is read whenever it is scored, so that no split holds full-size masks."""

    path: str
    image: RowImage
    reader: MaskReader
    code_of: Mapping[str, int]

    def read_codes(self) -> Array:
        """Read the mask as `(height, width)` of class codes, in the size of the upright image."""
        mask = self.reader.read(self.path)
        pixels = self.image.align(mask, self.reader.config.drawn_on)
        return self.look_up_codes(self.reader.list_classes(mask.contents))[mask.to_positions(pixels)]

    def look_up_codes(self, classes: list[str | None]) -> Array:
        """Look up the code of each class in a list. `None`, for an ignored value, gets the code `IGNORED`."""
        return np.array([self.code_of.get(label or "", IGNORED) for label in classes], np.uint8)
