"""What a page is made of. Each kind of block is drawn by the macro of its name in `blocks.html.jinja`.

Blocks hold plain text and numbers, never markup, so the templates escape everything.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

SHORT_NAME = 30


@dataclass(frozen=True)
class Block:
    title: str
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    summary: str
    notes: Sequence[str]
    sections: Sequence[Section]


@dataclass(frozen=True)
class TextTable(Block):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The columns after these are aligned to the right."""
    wide: bool = False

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
    tiles: Sequence[Tile]


class Bar(NamedTuple):
    name: str
    value: str
    start: float
    end: float
    """Both as shares of the whole width."""
    whisker: tuple[float, float] | None = None


@dataclass(frozen=True)
class Bars(Block):
    bars: Sequence[Bar]

    @property
    def wide(self) -> bool:
        return any(len(bar.name) > SHORT_NAME for bar in self.bars)


@dataclass(frozen=True)
class Matrix(Block):
    """Counts, shaded by their share of the row. Rows and columns have the same labels."""

    labels: Sequence[str]
    counts: Sequence[Sequence[int]]
    is_pooled: bool
    """The last label stands for several classes, so the last cell holds both right and wrong answers."""


class Picture(NamedTuple):
    png: str
    """In base 64."""
    title: str
    remark: str
    sample: int
    file: str = ""


@dataclass(frozen=True)
class Gallery(Block):
    pictures: Sequence[Picture]
    are_pairs: bool = False
    """Each is two pictures side by side."""


class TaggedStep(NamedTuple):
    text: str
    actual: str
    predicted: str


@dataclass(frozen=True)
class Tagged(Block):
    sequences: Sequence[tuple[int, Sequence[TaggedStep]]]
    """Each with the number of its sample."""
