"""The settings of `data.mask`, which say how the values of mask files become classes."""

import re
from typing import Annotated, Literal, Self

from pydantic import PlainValidator, PositiveFloat, PositiveInt, StringConstraints, model_validator

from layers.errors import InputError
from layers.options import DEFINES_PROBLEM, Options
from trainer.config.data import DataExtension

COLOUR = "^#[0-9a-fA-F]{6}([0-9a-fA-F]{2})?$"

Pixel = int | str
"""A grey value, a palette entry, or a colour such as `#e0e0c0`."""
WrittenPixel = int | Annotated[str, StringConstraints(pattern=COLOUR)]
ClassChoice = list[Pixel] | dict[str, Pixel] | Literal["all"] | None


def parse_pixel(value: object) -> Pixel:
    """Parse a mask's pixel value or colour from the settings. Raises `ValueError` for anything else.

    >>> parse_pixel(255), parse_pixel("255"), parse_pixel("#e0e0c0")
    (255, 255, '#e0e0c0')
    """
    if isinstance(value, str) and re.fullmatch("-?[0-9]{1,10}", value):  # as the key of a mapping is stored
        return int(value)
    if type(value) is int or (isinstance(value, str) and re.fullmatch(COLOUR, value)):
        return value
    raise ValueError('give a pixel value such as 255, or a colour in quotes such as "#e0e0c0"')


def _parse_ignored(value: object) -> list[Pixel] | None:
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return list(map(parse_pixel, value))
    return [] if value == "" else [parse_pixel(value)]


def _parse_classes(value: object) -> ClassChoice:
    try:
        if isinstance(value, list | tuple):
            return list(map(parse_pixel, value))
        if isinstance(value, dict):
            return {str(parse_pixel(pixel)): parse_pixel(other) for pixel, other in value.items()}
        if value is None:
            return None
        if value == "all":
            return "all"
    except ValueError:
        pass
    raise ValueError(
        "list values or quoted colours, as in [0, 1, 2]; map one to another, as in {255: 1}; or say `all`"
    )


class MaskConfig(Options):
    """How the mask files of a target are read."""

    classes: Annotated[
        ClassChoice,
        PlainValidator(
            _parse_classes,
            json_schema_input_type=list[WrittenPixel] | dict[str, WrittenPixel] | Literal["all"] | None,
        ),
        DEFINES_PROBLEM,
    ] = None
    """A list of the classes, a mapping such as `{255: 1}` that joins values, or `all`. By default every value is a
    class, but a run stops where one could mean something else."""
    threshold: Annotated[PositiveFloat | None, DEFINES_PROBLEM] = None
    """For blurred masks of one kind of object: pixels from this value on are the class 255, and the others 0. Below 1,
    it is a share of each mask's highest value."""
    ignore: Annotated[
        list[Pixel] | None,
        PlainValidator(_parse_ignored, json_schema_input_type=WrittenPixel | list[WrittenPixel] | None),
        DEFINES_PROBLEM,
    ] = None
    """Values, palette entries or colours (`"#rrggbb"`) whose pixels count in no loss and no score. `[]` says that
    there are none."""
    drawn_on: Literal["upright", "stored"] | None = None
    """For an image with an EXIF turn, whether its mask was drawn on the upright or the stored image.

    By default the sizes of the mask and the image decide.
    """
    max_values: PositiveInt = 16
    """A mask with more values than this is refused if most of them fill no region, as after smooth resizing."""

    @model_validator(mode="after")
    def _check_classes_or_threshold(self) -> Self:
        if self.threshold and self.classes not in (None, "all"):
            problem = "a threshold makes the classes 0 and 255, so `classes` does not go with it"
            raise InputError(problem, fix="remove one of them", key=("classes",))
        return self


class MaskSettings(DataExtension):
    mask: MaskConfig = MaskConfig()
