"""The `data.format` section of a run file."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from layers.errors import InputError
from layers.options import Name, OneOrMore, Options


class TableFormat(Options):
    """How tables are written. Set an option only where a file leaves it in doubt."""

    columns: Annotated[OneOrMore[Name], Field(min_length=1)] | None = None
    """The names, in order, of the columns of delimited files and sheets that have no header."""
    separator: Annotated[str, Field(pattern=r'^[^\r\n"]$')] | None = None
    """The character between cells. By default, the one that splits the header into the named columns."""
    quote: Literal['"', "'", ""] | None = None
    """The character around a cell that holds a separator or a line break; `""` if cells are never quoted."""
    encoding: str | None = None
    """The encoding of files that are not UTF-8 and have no byte-order mark, such as `cp1251` or `gbk`.
    By default it is detected, and a run stores what it found."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a column such as `1,234` that can be read with either."""
    day_first: bool | None = None
    """Whether `01/02/2024` is the first of February, for a column that can be read both ways."""
    notation: Literal["training", "file"] = "training"
    """Where files read after training get their decimal mark and date order: from `training`, or from each `file`."""
    year_first: bool | None = None
    """Whether `24-03-25` is a day of 2024, for a column that can be read both ways."""
    first_year: Annotated[int, Field(ge=1000, le=9900)] | None = None
    """The earliest year that two digits can stand for. By default, one that keeps a column's years together."""
    clock: Literal["hours", "minutes"] | None = None
    """Whether the 12 of `12:30` counts hours or minutes, for a column that does not show which."""
    trim: bool = True
    """Whether the spaces around each cell are dropped. A tagger's raw text always keeps its own, for the offsets."""
    match_case: bool = False
    """Whether labels that differ only in letter case, such as `mW` and `MW`, stay apart."""
    missing: OneOrMore[Name] = Field(default_factory=list)
    """More marks that stand for a missing value, such as `unknown` or `-999`."""
    not_missing: OneOrMore[Name] = Field(default_factory=list)
    """Usual missing marks that are real labels here, such as `NA` for Namibia."""
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    """The text that separates the labels in a target's cell, such as the `#` of `rust#scab`."""
    skip_rows: OneOrMore[Name] = Field(default_factory=list)
    """Rows that are not data, such as units or totals, each named by the text of its first filled cell."""
    pad_rows: bool = False
    """Whether every row with too few cells ends in missing values, even one that seems shifted or cut off."""
    subtotals: Literal["refuse", "skip", "keep"] = "refuse"
    """What to do with rows such as `North Total`, which sum up others."""
    footnotes: Literal["skip", "keep"] = "skip"
    """What to do with the sources, legends and footnotes under a table."""
    times_as_dates: bool = False
    """Whether to read a workbook's time-only cells as datetimes on its epoch date (in 1899 or 1904), not as times."""
    flatten: bool = True
    """Whether a nested record becomes columns such as `device.temp`. If false, it is one column of text."""
    sheet: Name | None = None
    """The sheet of a workbook. By default, the one that has the named columns."""

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, names: list[str] | None) -> list[str] | None:
        seen = set()
        for name in names or ():
            if name.casefold() in seen:
                raise InputError(f"two columns are called `{name}`", fix="give each a name of its own")
            seen.add(name.casefold())
        return names

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError:
            raise ValueError("it should name a text encoding, such as `utf-8` or `cp1252`") from None
        return name
