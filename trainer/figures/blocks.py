"""What a page is made of. Each kind of block is drawn by the macro of its name in `blocks.html.jinja`.

Blocks hold plain text and numbers, never markup, so the templates escape everything.
"""

import base64
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

SHORT_NAME = 30


@dataclass(frozen=True)
class Block:
    """One titled card of a report. A subclass holds the content, such as a table or a chart."""

    title: str
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A whole report. `summary` is the text under its title, and `notes` are warnings listed below that."""

    title: str
    summary: str
    notes: Sequence[str]
    sections: Sequence[Section]


@dataclass(frozen=True)
class TextTable(Block):
    """A table of ready-formatted cells. `Console.show_table` prints it, and a report draws it as HTML."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """How many leading columns hold text and are aligned left. The rest hold numbers, and are aligned right."""
    wide: bool = False
    """Whether the table takes the whole width of a report's page."""

    def split_columns(self, count: int) -> Iterator["TextTable"]:
        """Cut the table into narrower ones, each with the first column and up to `count` of the others.

        >>> [part.header for part in TextTable("", "", ["model", "a", "b", "c"], []).split_columns(2)]
        [['model', 'a', 'b'], ['model', 'c']]
        """
        for start in range(1, len(self.header), count):
            header, *rows = ([line[0], *line[start : start + count]] for line in (self.header, *self.rows))
            yield replace(self, header=header, rows=rows)


class Tile(NamedTuple):
    name: str
    value: str
    remark: str


@dataclass(frozen=True)
class Tiles(Block):
    """A row of headline figures, each with its name and a remark such as its baseline."""

    tiles: Sequence[Tile]


class Bar(NamedTuple):
    """One horizontal bar, with a name to its left and a value to its right."""

    name: str
    value: str
    start: float
    end: float
    """Where the bar ends. Like `start` and the ends of `whisker`, this is a share of the full width."""
    whisker: tuple[float, float] | None = None
    tone: Literal["plain", "raises", "lowers", "faint"] = "plain"


@dataclass(frozen=True)
class Bars(Block):
    bars: Sequence[Bar]

    @property
    def wide(self) -> bool:
        return any(len(bar.name) > SHORT_NAME for bar in self.bars)


@dataclass(frozen=True)
class Matrix(Block):
    """A confusion matrix: counts by actual class (rows) and predicted class, shaded by their share of the row."""

    labels: Sequence[str]
    counts: Sequence[Sequence[int]]
    is_pooled: bool
    """Whether the last label stands for several classes, so that the last cell mixes right and wrong answers."""


class Picture(NamedTuple):
    png: str
    """The content of a PNG file, in base 64."""
    title: str
    remark: str
    sample: int
    file: str = ""

    @property
    def is_wide(self) -> bool:
        """Whether the picture needs a row of its own, as a line of print does."""
        width, height = struct.unpack(
            ">II", base64.b64decode(self.png[:32])[16:24]
        )  # as a PNG's header has them
        return bool(width > 4 * height)


@dataclass(frozen=True)
class Gallery(Block):
    pictures: Sequence[Picture]
    are_pairs: bool = False
    """Whether each picture is two images side by side, and so needs twice the width."""


class TaggedStep(NamedTuple):
    text: str
    actual: str
    predicted: str


@dataclass(frozen=True)
class Tagged(Block):
    """Sequences such as sentences, with the actual and the predicted tag under each step."""

    sequences: Sequence[tuple[int, Sequence[TaggedStep]]]
    """The number of each sample that is shown, with its steps."""


class Stretch(NamedTuple):
    actual: str
    predicted: str


@dataclass(frozen=True)
class LinedUp(Block):
    """Predicted sequences, each under its truth, cut into the stretches in which the two agree and differ."""

    sequences: Sequence[Sequence[Stretch]]
    is_spaced: bool = False
    """Whether spaces part the units, as they do words."""


@dataclass(frozen=True)
class Shaded(Block):
    """A text whose words are shaded by how much they raise or lower a prediction."""

    words: Sequence[tuple[str, float, str]]
    """Each word, with its strength from -1 to 1, and its value as text."""
