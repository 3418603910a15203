"""What a page is made of. Each kind of block is drawn by the macro of its name in `blocks.html.jinja`.

Blocks hold plain text and numbers, never markup, so the templates escape everything.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

SHORT_NAME = 30
NUMBERS_SHOWN = 6


def number(value: float) -> str:
    """
    >>> number(0.87123), number(48123.4), number(0.000012)
    ('0.8712', '48,123', '1.2e-05')
    """
    size = abs(value)
    if 1000 <= size < 1e12:
        return f"{value:,.0f}"
    return f"{value:.4f}" if size == 0 or 0.001 <= size < 1000 else f"{value:.3g}"


def numbers_text(values: Iterable[float]) -> str:
    """
    >>> numbers_text(range(8))
    '0 1 2 3 4 5 …'
    """
    texts = [f"{value:.4g}" for value in islice(values, NUMBERS_SHOWN + 1)]
    return " ".join(texts if len(texts) <= NUMBERS_SHOWN else [*texts[:-1], "…"])


def shortened(text: str, length: int) -> str:
    """Names that differ often differ at the end, so the middle goes.

    >>> shortened("encoder.2.dense", 9)
    'enco…ense'
    """
    kept = (length - 1) // 2
    return text if len(text) <= length else f"{text[: length - 1 - kept]}…{text[len(text) - kept :]}"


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
