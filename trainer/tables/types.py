"""What a column holds, with what training taught about reading it. Checkpoints store these."""

from typing import Annotated, Literal

from pydantic import Field

from layers.options import Options

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff"),
    *(".webp", ".avif", ".ppm", ".pgm", ".pbm"),
)


class Number(Options):
    """A quantity, read as Float64."""

    type: Literal["number"] = "number"
    decimal: Literal[".", ","] | None = None
    """The training file's decimal mark, if it showed one."""


class Date(Options):
    """A day or a moment, read as a naive datetime in UTC."""

    type: Literal["date"] = "date"
    day_first: bool | None = None
    """Whether the training file put the day before the month, if it showed an order."""


class Category(Options):
    """One of a set of labels."""

    type: Literal["category"] = "category"
    spellings: list[str] = Field(default_factory=list)
    """The training labels that look like numbers, truth values or missing marks, as they were typed."""


class Text(Options):
    """Free text, kept as it is apart from the spaces around it."""

    type: Literal["text"] = "text"


class Tokens(Options):
    """A list of strings."""

    type: Literal["tokens"] = "tokens"


class Image(Options):
    """The path of an image file."""

    type: Literal["image"] = "image"


ColumnType = Annotated[Number | Date | Category | Text | Tokens | Image, Field(discriminator="type")]
