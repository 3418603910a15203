"""Aligning a mask with its image, which an EXIF orientation may rotate or mirror."""

from typing import Literal, NamedTuple

from layers.errors import InputError
from trainer.data.rows import Array, Rows, values_of
from trainer.inputs.image import pictures
from trainer.inputs.image.arrays import to_channels_first
from trainer.tasks.mask.files import MaskFile, Size, turn_pixels

DrawnOn = Literal["upright", "stored"]


class RowImage(NamedTuple):
    """The name, the size and the EXIF orientation of the image that one row's mask lies over."""

    name: str
    size: Size
    """The image's height and width when it stands upright."""
    orientation: int = 1

    def infer_drawn_on(self, mask: MaskFile) -> DrawnOn | None:
        """Tell from their sizes whether a mask was drawn on the upright or the stored image.

        `None` if sizes cannot tell.
        """
        if self.orientation not in pictures.SIDEWAYS or self.size[0] == self.size[1] or mask.is_turned:
            return None
        return "stored" if mask.size == self.size[::-1] else "upright"

    def align(self, mask: MaskFile, usual_form: DrawnOn | None) -> Array:
        """Rotate or mirror a mask's pixels to match the upright image.

        The sizes usually show whether the mask was drawn on the upright or the stored image. If not, `usual_form`
        decides.
        """
        pixels = mask.pixels
        if self.orientation != 1 and not mask.is_turned:
            drawn_on = self.infer_drawn_on(mask) or usual_form
            if drawn_on is None:
                problem = (
                    f"{self.name} has an EXIF turn, and its size does not tell whether the mask follows that"
                )
                fix = "train with `data.mask.drawn_on` set to `upright` or `stored`, or save both upright"
                raise InputError(problem, fix=fix, place=mask.path)
            pixels = turn_pixels(pixels, self.orientation) if drawn_on == "stored" else pixels
        if pixels.shape != self.size:
            sizes = [f"{width} wide and {height} high" for height, width in (pixels.shape, self.size)]
            problem = f"the mask is {sizes[0]}, but its image {self.name} is {sizes[1]}"
            raise InputError(problem, fix="give each image a mask of its own size", place=mask.path)
        return pixels


def find_image(rows: Rows, name: str, row: int) -> RowImage:
    if name in rows.arrays:
        return RowImage(name, to_channels_first(values_of(rows.arrays[name])).shape[2:])
    if (path := rows.column(name)[row]) is None:
        raise InputError(f"`{name}` is blank", fix="give every row an image", place=rows.table.place(row))
    shape, orientation = pictures.read_header(path)
    return RowImage(path, shape[1:], orientation)
