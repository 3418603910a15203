"""Telling from a training column's cells what it holds, and whether a network can learn from it."""

import re
from collections.abc import Iterable

import polars as pl

from layers.errors import InputError
from trainer.tables.dates import read_dates
from trainer.tables.numbers import read_numbers
from trainer.tables.types import IMAGE_SUFFIXES

MAX_WHOLE_NUMBER_CLASSES = 20
MIN_ROWS_TO_JUDGE = 10
"""With fewer rows, even the values of a true category may all differ."""
LONGEST_RUN_OF_YEARS = 200
"""Fewer whole numbers in a row may be a measurement, unless they start from 0 or 1."""
MANY_PHRASES = 200
SAMPLE_CELLS = 1_000

IMAGE_PATH = f"(?i)({'|'.join(map(re.escape, IMAGE_SUFFIXES))})$"
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_])|(^|[\W_])(key|nr)$|[ _]no\.?$)|[a-z](Id|ID)$"
    r"|(?i:^(index|row|unnamed: 0|column_1|__index_level_0__)$)"  # what frames call a saved index
)


def infer_type(cells: pl.Series) -> str:
    """Name the type of a column's filled cells. The majority decides, so that stray text is reported."""
    sample = cells.sample(min(len(cells), SAMPLE_CELLS), seed=0)
    if cells.dtype != pl.String:
        items = sample.explode().drop_nulls().cast(pl.Float64, strict=False)
        if not items.has_nulls() and not _are_whole(items):
            raise InputError(
                f"column `{cells.name}` holds lists of numbers",
                fix="give each number a column of its own, or add the column to `data.ignore`",
            )
        return "tokens"
    if _mostly_read(read_numbers(sample).values()) or _are_amounts(sample):
        return "number"
    if _mostly_read(read_dates(sample).values()):
        return "date"
    if 2 * sample.str.contains(IMAGE_PATH).sum() > len(sample):
        return "image"
    return "text" if _is_prose(sample) else "category"


def are_classes(numbers: pl.Series) -> bool:
    """Whether a target's numbers stand for classes."""
    return _are_whole(numbers) and numbers.drop_nulls().n_unique() <= MAX_WHOLE_NUMBER_CLASSES


def identifier_reason(values: pl.Series) -> str | None:
    """Why a column of numbers or labels only tells rows apart, if it does."""
    values = values.drop_nulls()
    rows, numeric = len(values), values.dtype.is_numeric()
    if numeric and not _are_whole(values):
        return None
    if ID_NAME.search(values.name) and 2 * values.n_unique() > rows:
        return "it is an identifier"
    if rows < MIN_ROWS_TO_JUDGE:
        return None
    if numeric:
        is_counter = (values[0] in (0, 1) or rows > LONGEST_RUN_OF_YEARS) and (values.diff() == 1).all()
        return "it numbers the rows" if is_counter else None
    return "nearly every row has its own value" if values.n_unique() > 0.9 * rows else None


def _mostly_read(readings: Iterable[pl.Series]) -> bool:
    read = pl.select(pl.coalesce(readings)).to_series()
    return read.count() >= read.null_count()


def _are_amounts(cells: pl.Series) -> bool:
    """Many numbers with one unit, such as `12.5 kg`. They are unreadable, but they are not labels."""
    units = cells.str.extract(r"^[+-]?\d[\d.,]*\s?([^\d\s]{1,6})$")
    return not units.has_nulls() and units.n_unique() == 1 and cells.n_unique() > MAX_WHOLE_NUMBER_CLASSES


def _is_prose(cells: pl.Series) -> bool:
    """Varied cells of several words. Names and addresses are not: most of their words are capitalised."""
    phrases = cells.unique()
    words = phrases.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Thai}]{2}|\S+?\b\S*?(\s|$)").sum()
    capitalised = phrases.str.count_matches(r"(^|\s)\W?(\p{Lu}|\d)").sum()
    wordy = words >= 8 * len(phrases) or (words >= 3 * len(phrases) and 2 * capitalised <= words)
    return wordy and len(phrases) > min(len(cells) / 2, MANY_PHRASES)


def _are_whole(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all())
