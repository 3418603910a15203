"""What the pixels of a set of masks stand for, so that a class is the same however a file stores it."""

from collections.abc import Sequence
from typing import Self

from layers.options import Options
from trainer.tasks.mask.files import Contents, Storage, format_colour, to_grey_level


class Legend(Options):
    """How the pixels of a set of masks name their classes, so that a class is the same however a file stores it."""

    storage: Storage
    """Whether the classes are grey values, palette entries or colours."""
    palette: dict[str, str] = {}
    """The colour of each palette entry, if the classes are palette entries."""

    @classmethod
    def of(cls, files: Sequence[Contents]) -> Self:
        """Work out how the training masks name their classes.

        Palette entries are the classes only if the files agree on their colours: PNG optimisers reorder each file's
        palette.
        """
        storages = {each.storage for each in files}
        pairs = {pair for each in files if each.storage != "grey" for pair in each.colours.items()}
        is_grey = all(to_grey_level(colour) is not None for _, colour in pairs)
        has_entries = storages == {"palette"} or (storages == {"palette", "grey"} and not is_grey)
        if has_entries and len(dict(pairs)) == len(pairs):
            return cls(storage="palette", palette={str(entry): colour for entry, colour in sorted(pairs)})
        return cls(storage="grey" if is_grey else "colour")

    def name_classes(self, file: Contents) -> list[str]:
        """Name the class of each distinct pixel value of a mask file."""
        if file.storage == "grey" or (
            file.storage == self.storage == "palette" and self._has_same_palette(file)
        ):
            return [self.label_of(value) for value in file.colours]
        return [self.label_of(colour) for colour in file.colours.values()]

    def _has_same_palette(self, file: Contents) -> bool:
        """Whether a file's palette agrees with the legend's: no colour has a different palette index in the two."""
        known = set(self.palette.values())
        return all(
            self.palette.get(str(entry)) == colour or colour not in known
            for entry, colour in file.colours.items()
        )

    def label_of(self, pixel: int | str) -> str:
        """Name the class of a pixel value or of a colour."""
        if isinstance(pixel, int):
            is_colour = self.storage == "colour" and 0 <= pixel < 256
            return format_colour(pixel, pixel, pixel) if is_colour else str(pixel)
        colour = format_colour(*bytes.fromhex(pixel[1:]))
        if self.storage == "grey" and (level := to_grey_level(colour)) is not None:
            return str(level)
        return next((entry for entry, known in self.palette.items() if known == colour), colour)
