"""The types of a table's columns, each with what training learnt about reading its cells. Checkpoints store them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from layers.options import Options
from trainer.data.media import MEDIA

LabelDtype = Literal[
    "String", "Boolean", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"
]


class Number(Options):
    """A column of quantities, read as Float64."""

    type: Literal["number"] = "number"
    decimal: Literal[".", ","] | None = None
    """The training file's decimal mark, if it showed one."""
    separator: str | None = None
    """The character between the training file's cells, if that file was delimited text."""
    unit: str | None = None
    """A unit or currency code that cells may carry, such as `kg` or `EUR`."""
    abbreviated: bool = False
    """Whether cells may be written as `1.2K` or `3M`."""
    clock: Literal["hours", "minutes"] | None = None
    """For durations and times of day, which are read as seconds: the unit of the 12 in `12:30`."""
    float32_as_printed: bool = False
    """Whether a Float32 is read as the decimal that it prints as (0.1, not 0.10000000149), which is slow."""


class Date(Options):
    """A column of days or moments, read as naive datetimes in UTC."""

    type: Literal["date"] = "date"
    day_first: bool | None = None
    """Whether the training file put the day before the month, if it showed an order."""
    year_first: bool = False
    """Whether a year of two digits comes first, as in `24-03-25` for March 2024."""
    first_year: int = 1970
    """The earliest year that two digits can stand for."""
    periods: bool = True
    """Whether a cell may name a whole month, quarter or week, as `Jan 2024` does."""


class Verbatim(Options):
    """Cells that are left as the source has them, with any time zone, for a task that reads them itself."""

    type: Literal["verbatim"] = "verbatim"


class Category(Options):
    """A column in which each cell is one of a set of labels."""

    type: Literal["category"] = "category"
    spellings: list[str] = Field(default_factory=list)
    """The training labels that cells may spell another way, such as `1` for `1.0`, or that look like missing marks."""
    match_case: bool = False
    """Whether `Yes` and `yes` are two labels."""
    dtype: LabelDtype = "String"
    """The polars dtype that holds the labels as the training column did."""


class Text(Options):
    """A column of free text. Only the spaces around each text are removed."""

    type: Literal["text"] = "text"


class Tokens(Options):
    """A column with a list of strings in each cell."""

    type: Literal["tokens"] = "tokens"


class RawText(Tokens):
    """Tokens that a tagger splits itself, when predicting. A text stays whole, with the spaces around it."""


class Vector(Options):
    """A column with `length` numbers in each cell, read as a list of Float64. A missing number is null."""

    type: Literal["vector"] = "vector"
    length: int


class File(Options):
    """A column in which each cell is the path of a file, or a file's content as bytes."""

    type: Annotated[str, AfterValidator(lambda name: MEDIA.called(name).name)]
    """The name of the files' medium, such as `image`."""


PLAIN_TYPES = ("number", "date", "category", "text", "tokens", "vector")


def list_column_types() -> list[str]:
    """List the names of the column types that `data.types` accepts."""
    return [*PLAIN_TYPES, *MEDIA]


def _choose_tag(stored: Any) -> str:
    """Tell pydantic which class a stored column type belongs to. Any name that is not a plain type is a medium."""
    name = stored.get("type") if isinstance(stored, dict) else getattr(stored, "type", None)
    return str(name) if name in (*PLAIN_TYPES, "verbatim") else "file"


ColumnType = Annotated[
    Annotated[Number, Tag("number")]
    | Annotated[Date, Tag("date")]
    | Annotated[Category, Tag("category")]
    | Annotated[Text, Tag("text")]
    | Annotated[Tokens, Tag("tokens")]
    | Annotated[Vector, Tag("vector")]
    | Annotated[Verbatim, Tag("verbatim")]
    | Annotated[File, Tag("file")],
    Discriminator(_choose_tag),
]
