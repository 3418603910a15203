"""Inferring the type of a training column from its cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Category, ColumnType, Date, File, Number, Text, Tokens, Vector
from trainer.data.media import MEDIA
from trainer.readers.tables.cells.columns import Column, quote_cell
from trainer.readers.tables.cells.dates import DATE_HINT, are_dates, learn_years
from trainer.readers.tables.cells.numbers import CURRENCY_CODES, find_commonest_unit, read_numbers
from trainer.readers.tables.cells.vectors import VECTOR_TEXT, find_commonest_length, split_items
from trainer.readers.tables.names import is_identifier_name, names_codes

SAMPLE_CELLS = 1_000
FEW_VALUES = 20
NEARLY_ALL = 0.9
RARE = 0.01
"""If text makes up less than this share of a column of numbers, it is taken for typing errors."""
MANY_PHRASES = 200
MOST_LABELS = {3: 20, 5: 10, 8: 4}
"""Pairs of (mean words per cell, distinct cells). A column with that many words and more distinct cells is text.

This tells sentences from long category labels.
"""

NUMBER_HINT = re.compile(r"\W*([^\W\d]{1,3}[^\w-]+|[A-Z]{3}|R[spM]|kr)?-?\d|-?PT?\d+[\d.]*[A-Z]")
"""A quick test for cells that may be numbers, which spares most columns of labels the full parse."""
CODE = re.compile(r"[^\W\d].*\d.*|\d+-?[A-Z]\w*|\d+([-/]\d+)+")
NUMBERED_LABELS = re.compile(r"\d+(([|;,#] ?| )\d+)+")
SPACED_CODE = re.compile(r"\d{3,5}( \d{2,5}){1,3}")
"""The pattern of telephone, card and postal numbers. It counts only if all of a column's cells are equally long."""
WORD = re.compile(r"[\u3040-\u309f\u4e00-\u9fff\u0e00-\u0e7f]{2}|\w\S*")
"""The pattern of a word. In scripts without spaces (hiragana, Han and Thai), two characters count as one word."""


@dataclass(frozen=True)
class Inference:
    """The type inferred for a column, and why."""

    type: ColumnType
    """The column's type, still without a category's labels or the notation of a number or a date."""
    evidence: str | None = None
    """The rule that decided, where the type is not plain from the cells."""
    are_codes: bool = False
    """Whether the cells are labels of the kind that identifiers are, such as `K/12960`."""


@dataclass(frozen=True)
class FilledCells:
    """The distinct cells of a column that are not missing, and how many rows hold each."""

    column: Column
    marks: Collection[str]

    @cached_property
    def counts(self) -> dict[str, int]:
        distinct = self.column.distinct
        pairs = zip(distinct.cells.to_list(), distinct.counts.tolist(), strict=True)
        return {cell: count for cell, count in pairs if cell is not None and cell not in self.marks}

    @cached_property
    def series(self) -> pl.Series:
        return pl.Series(self.column.name, list(self.counts), pl.String)

    @cached_property
    def weights(self) -> NDArray[np.intp]:
        return np.fromiter(self.counts.values(), np.intp)

    @cached_property
    def rows(self) -> int:
        return sum(self.counts.values())

    @cached_property
    def sample(self) -> list[str]:
        """A sample of the distinct cells, which does not depend on the order of the rows."""
        return (
            sorted(self.counts) if len(self.counts) <= SAMPLE_CELLS else _take_sample(self.series).to_list()
        )

    @property
    def are_few_valued(self) -> bool:
        return len(self.counts) <= min(FEW_VALUES, self.rows / 2)

    def compute_share(self, chosen: NDArray[np.bool_]) -> float:
        """The share of the rows that hold the `chosen` cells."""
        return float(self.weights[chosen].sum() / self.rows)

    def mostly_pass(self, test: Callable[[str], object]) -> bool:
        """Whether `test` passes for half of the sampled distinct cells, or for half of the rows that hold them."""
        passed = [cell for cell in self.sample if test(cell)]
        rows, all_rows = (sum(map(self.counts.__getitem__, cells)) for cells in (passed, self.sample))
        return 2 * len(passed) >= len(self.sample) or 2 * rows >= all_rows

    def place(self, cell: str) -> str:
        return self.column.locate_distinct(self.column.distinct.cells.to_list().index(cell))


def infer_type(cells: FilledCells, format: TableFormat, *, is_target: bool) -> Inference:
    """Infer a column's type from its dtype, or else from what most of its cells look like."""
    match cells.column.cells.dtype:
        case pl.List():
            return _infer_lists(cells)
        case pl.Date() | pl.Datetime():
            return Inference(Date())
        case pl.Duration() | pl.Time():
            return learn_number(cells, format, is_target=is_target)
        case dtype if dtype.is_numeric():
            return Inference(Number())
    if not cells.counts:
        return Inference(Category())
    if is_target and format.label_separator and any(format.label_separator in cell for cell in cells.counts):
        return Inference(Category())
    for medium in MEDIA.values():
        if cells.mostly_pass(medium.matches):
            return Inference(File(type=medium.name))
    if cells.mostly_pass(VECTOR_TEXT.fullmatch) and (vector := _infer_written_vectors(cells)):
        return vector
    if cells.mostly_pass(NUMBER_HINT.match) and (number := _infer_numbers(cells, format, is_target)):
        return number
    if cells.mostly_pass(DATE_HINT.search) and _are_mostly_dates(cells):
        return learn_date(cells, format)
    return Inference(Text() if not is_target and _is_text(cells) else Category())


def learn_number(cells: FilledCells, format: TableFormat, *, is_target: bool) -> Inference:
    """Learn how a column of numbers is written: with a unit, abbreviated as in `1.2K`, or as durations."""
    dtype = cells.column.cells.dtype
    if isinstance(dtype, pl.Duration | pl.Time):
        return Inference(Number(clock=format.clock or "hours"), "durations or times of day, read as seconds")
    if not isinstance(dtype, pl.Categorical) or not cells.counts:
        return Inference(Number())
    return _explain_number(_choose_number_style(cells, format)[0], cells, format, is_target)


def learn_date(cells: FilledCells, format: TableFormat) -> Inference:
    """Learn where a column of dates writes its two-digit years, if it has any, and which century they are in."""
    if not isinstance(cells.column.cells.dtype, pl.Categorical) or not cells.counts:
        return Inference(Date())
    return Inference(*learn_years(cells.series, format, cells.place(cells.series[0])))


def learn_vector(cells: FilledCells) -> Inference:
    length = find_commonest_length(split_items(cells.column, cells.marks))
    return Inference(Vector(length=length), f"{length:,} numbers in each cell")


def are_whole(values: pl.Series) -> bool:
    if values.dtype.is_integer():
        return True
    array = values.cast(pl.Float64).to_numpy()
    return not (np.floor(array) < array).any()


def _take_sample(cells: pl.Series) -> pl.Series:
    return cells.sort().gather_every(1 + len(cells) // SAMPLE_CELLS)


def _infer_lists(cells: FilledCells) -> Inference:
    """Infer the type of a column of lists: vectors of numbers, or tokens. Whole numbers in uneven lists are tokens."""
    lists = cells.column.cells.drop_nulls()
    items = lists.explode().drop_nulls()
    if items.dtype == pl.String:
        items = items.filter(~items.is_in(list(cells.marks)))
    numbers = items.cast(pl.Float64, strict=False).drop_nulls()
    if items.is_empty() or len(numbers) < NEARLY_ALL * len(items):
        return Inference(Tokens())
    if are_whole(numbers) and (lists.list.len().n_unique() > 1 or len(numbers) < len(items)):
        return Inference(Tokens())
    return learn_vector(cells)


def _infer_written_vectors(cells: FilledCells) -> Inference | None:
    """Recognise text such as `0.5 1 2` as vectors, or return None.

    `1 234` is a single number. Whole numbers make a vector only if nearly all cells have the same count of them.
    """
    name = cells.column.name
    if names_codes(name) or is_identifier_name(name):
        return None
    if _are_read(pl.Series(cells.sample), Number()).mean() >= NEARLY_ALL:
        return None
    if len(set(map(len, cells.sample))) == 1 and cells.mostly_pass(SPACED_CODE.fullmatch):
        return None
    lengths = Counter(len(re.findall(r"[^\s,;\[\]()]+", cell)) for cell in cells.sample)
    has_fractions = any("." in cell for cell in cells.sample)
    is_even = max(lengths.values()) >= NEARLY_ALL * lengths.total()
    return learn_vector(cells) if has_fractions or is_even else None


def _infer_numbers(cells: FilledCells, format: TableFormat, is_target: bool) -> Inference | None:
    """Decide whether cells that look numeric are numbers or labels. Return None if most are not numbers at all.

    A few stray words among numbers are left for conversion to report.
    """
    type, is_read = _choose_number_style(cells, format)
    strays = cells.series.filter(~is_read).to_list()
    stray_share = cells.compute_share(~is_read)
    has_own_missing_mark = len(strays) == 1 and is_read.sum() > FEW_VALUES
    if stray_share > 0.5 and not has_own_missing_mark:
        return None
    if (
        strays
        and cells.are_few_valued
        and stray_share >= RARE
        and max(map(cells.counts.__getitem__, strays)) > 1
    ):
        return Inference(Category(), f"few values, and {quote_cell(strays[0])} is not a number")
    if is_target and len(strays) > 1 and all(map(NUMBERED_LABELS.fullmatch, strays)):
        return Inference(Category(), f"numbered labels, such as {quote_cell(strays[0])}")
    codes = [cell for cell in strays if CODE.fullmatch(cell)]
    whole = not cells.series.filter(is_read).str.contains(r"\D").any()
    named_so = is_identifier_name(cells.column.name) or names_codes(cells.column.name)
    if (
        (strays and named_so)
        or len(codes) > FEW_VALUES
        or (whole and len(codes) > 2 and stray_share >= 5 * RARE)
    ):
        return Inference(Category(), f"codes such as {quote_cell((codes or strays)[0])}", are_codes=True)
    if whole and _mixes_words_and_numbers(cells, strays):
        return Inference(Category(), f"numbers among several words, such as {quote_cell(min(strays))}")
    if whole and _are_zero_padded(cells, is_target):
        return Inference(Category(), "whole numbers with leading zeros")
    has_letters = type.abbreviated or type.unit not in (None, *CURRENCY_CODES)
    if cells.are_few_valued and (has_letters or (is_target and type.clock)):
        return Inference(Category(), f"few values, such as {quote_cell(cells.series[0])}")
    return _explain_number(type, cells, format, is_target)


def _mixes_words_and_numbers(cells: FilledCells, strays: Collection[str]) -> bool:
    """Whether several words recur among a modest set of numbers, as in lifeboats named 1 to 16 and A to D."""
    words = [cell for cell in strays if cells.counts[cell] > 1 and any(map(str.isalpha, cell))]
    numbers = len(cells.counts) - len(strays)
    return len(words) > 1 and numbers <= min(FEW_VALUES * len(words), cells.rows / 2)


def _are_zero_padded(cells: FilledCells, is_target: bool) -> bool:
    """Whether most cells have the width of a zero-padded cell such as `007`, which suggests codes and not quantities.

    In an input column, padding to two digits does not count, since months are written that way.
    """
    if len(cells.counts) > FEW_VALUES and cells.series.str.contains(r"^([01]\d|2[0-4])[0-5]\d$").all():
        return False  # times of day, such as `0930`
    widths = cells.series.str.len_chars()
    padded = widths.filter(cells.series.str.contains(r"^0\d+$") & (widths >= (2 if is_target else 3)))
    return cells.compute_share(widths.is_in(padded.implode()).to_numpy()) > 0.5


def _are_read(cells: pl.Series, type: Number) -> NDArray[np.bool_]:
    readings = [values.is_not_null().to_numpy() for values in read_numbers(cells, type).values()]
    return np.asarray(np.any(readings, axis=0))


def _choose_number_style(cells: FilledCells, format: TableFormat) -> tuple[Number, NDArray[np.bool_]]:
    """Choose how to parse the cells that are not plain numbers, such as `5 kg` or `12:30`.

    Return the first `Number` type that reads nearly all of them, or else the plain type. Also return a mask of the
    distinct cells that it can read.
    """
    is_plain = _are_read(cells.series, Number())
    others = ~is_plain
    if others.sum() > 1 or others.all():  # one odd cell is a typing error
        glance = _take_sample(cells.series.filter(others))
        unit = find_commonest_unit(glance) if cells.compute_share(others) > 0.5 else None
        for type in _list_styles(cells.series, unit, format):
            if _are_read(glance, type).mean() < 0.5:
                continue
            is_read = _are_read(cells.series, type)
            if cells.compute_share(is_read & others) >= NEARLY_ALL * cells.compute_share(others):
                return type, is_read
    return Number(), is_plain


def _list_styles(cells: pl.Series, unit: str | None, format: TableFormat) -> Iterator[Number]:
    if unit == "m":  # metres, minutes or millions: unless other units tell, the number stays as it is
        yield Number(unit=unit)
    yield Number(clock=_detect_clock(cells) or format.clock or "hours")
    yield Number(abbreviated=True)
    if unit is not None:
        yield Number(unit=unit)
    if unit in CURRENCY_CODES:
        yield Number(unit=unit, abbreviated=True)


def _are_short_clocks(cells: pl.Series) -> pl.Series:
    """Mark the cells that are times of two fields, such as `12:30`."""
    return cells.str.contains(r"^-?\d+:[0-5]\d([.,]\d+)?$")


def _detect_clock(cells: pl.Series) -> Literal["minutes"] | None:
    """Return "minutes" if cells such as `1:02:03` or `12:30.5` show that `12:30` is minutes and seconds."""
    has_seconds = cells.str.contains(r"\d:[0-5]\d[:.,]\d").any()
    return "minutes" if has_seconds and _are_short_clocks(cells).any() else None


def _explain_number(type: Number, cells: FilledCells, format: TableFormat, is_target: bool) -> Inference:
    if type.clock is not None:
        return _explain_durations(type, cells, format, is_target)
    notes = [f"amounts in {quote_cell(type.unit)}"] if type.unit else []
    if type.abbreviated:
        notes.append("K, M and B read as thousands, millions and billions")
    return Inference(type, ", with ".join(notes) or None)


def _explain_durations(type: Number, cells: FilledCells, format: TableFormat, is_target: bool) -> Inference:
    """Settle and explain how a column of durations is read. Raise `InputError` where a wrong guess would matter.

    Guessing the scale of a whole input column does no harm, but guessing that of a target does.
    """
    name, text = cells.column.name, cells.series
    if len(bare := text.filter(text.cast(pl.Float64, strict=False) != 0)):
        raise InputError(
            f"{quote_cell(bare[0])} in column `{name}` has no unit, unlike the durations there",
            fix="write its unit, add it to `data.format.missing`, or make the column a `category` in `data.types`",
            place=cells.place(bare[0]),
        )
    short = text.filter(_are_short_clocks(text))
    if short.is_empty():
        return Inference(type, "durations or times of day, read as seconds")
    if format.clock is None and _detect_clock(text) is None:
        if is_target:
            raise InputError(
                f"{quote_cell(short[0])} in column `{name}` may be hours and minutes, or minutes and seconds",
                fix="set `data.format.clock` to `hours` or `minutes`",
                place=cells.place(short[0]),
            )
        if (short.str.extract(r"(\d+):").cast(pl.Float64, strict=False) > 24).any():
            type = Number(clock="minutes")
    fields = "hours and minutes" if type.clock == "hours" else "minutes and seconds"
    return Inference(type, f"{fields}, read as seconds")


def _are_mostly_dates(cells: FilledCells) -> bool:
    weights = np.array([cells.counts[cell] for cell in cells.sample])
    return bool(2 * weights[are_dates(pl.Series(cells.sample)).to_numpy()].sum() >= weights.sum())


def _is_text(cells: FilledCells) -> bool:
    """Whether a column is free text and not labels: it holds sentences, or varied cells of several words.

    Capitalised words suggest labels, so such cells must vary more to count as text.
    """
    distinct = len(cells.counts)
    words = [word for cell in cells.sample for word in WORD.findall(cell)]
    per_cell = len(words) / len(cells.sample)
    capitalised = sum(word[0].isupper() or word[0].isdigit() for word in words)
    are_varied = distinct > min(cells.rows / 2, MANY_PHRASES)
    if per_cell >= 8 or (per_cell >= 3 and 2 * capitalised <= len(words)):
        return are_varied or any(
            per_cell >= length and distinct > most for length, most in MOST_LABELS.items()
        )
    if not are_varied:
        return False
    if 2 * distinct <= cells.rows or cells.mostly_pass(re.compile(r"[^\s,]+, ").match):  # `Braund, Mr. Owen`
        return False
    spelt = [word for word in words if word[0].isalpha() and word[-1].isalpha()]
    recurring = sum(count for count in Counter(spelt).values() if count > 1)
    per_cell = len(spelt) / len(cells.sample)
    return per_cell >= 2.5 or (per_cell >= 1.8 and recurring >= NEARLY_ALL * len(spelt))
