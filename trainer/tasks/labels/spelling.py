"""How a cell of text holds several labels: between separators, or as a list that a program printed."""

import ast
import json
import re
from collections import Counter
from contextlib import suppress

import polars as pl

SEPARATORS = "|;,"
RARE_SEPARATORS = "#+/&^~\t\n "
"""Separators that also occur inside the names of classes, so it takes more evidence to show that they join labels."""
LEAST_JOINED_ROWS = 0.05
"""The share of the rows that must hold a rare separator. In fewer, it is taken as part of a few classes' names."""
PRINTED_LIST = r"(?s)^(\[.*\]|\{.*\}|\(\s*(['\"].*)?\)|set\(\))$"
QUOTED_ITEM = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*{quote}" for quote in "'\"")
ITEM = re.compile(rf"(?:np\.str_\()?({QUOTED_ITEM})\)?|([^,\s][^,]*)")


def split_labels(cells: pl.Series, separator: str, *, reads_lists: bool) -> pl.Series:
    """Split each cell into a list of labels. With `reads_lists`, a cell such as `['a', 'b']` gives its items."""
    lists = cells
    if not isinstance(cells.dtype, pl.List):
        text = cells.cast(pl.String)
        lists = text.str.split(separator)
        if reads_lists and len(printed := text.filter(text.str.contains(PRINTED_LIST)).unique()):
            items = pl.Series(list(map(parse_list, printed)), dtype=pl.List(pl.String))
            parsed = items.gather(text.replace_strict(printed, range(len(printed)), default=None))
            lists = parsed.zip_with(parsed.is_not_null(), lists)
    return lists.list.eval(pl.element().cast(pl.String).str.strip_chars().replace("", None).drop_nulls())


def parse_list(cell: str) -> list[str]:
    """Read the items of a list as Python, JSON, NumPy or PostgreSQL prints it.

    >>> parse_list("['a, b', 'c']"), parse_list("{red,dark blue}"), parse_list("[3 7]")
    (['a, b', 'c'], ['red', 'dark blue'], ['3', '7'])
    """
    inside = cell.removeprefix("set")[1:-1]
    if re.fullmatch(r"[\d\s]*", inside):
        return inside.split()
    return [_unquote(quoted) if quoted else bare for quoted, bare in ITEM.findall(inside)]


def are_printed_lists(cells: pl.Series) -> bool:
    """Tell whether all the cells are printed lists. A column of only `[low]` and `[high]` is classes in brackets."""
    distinct = _list_distinct(cells)
    return distinct.str.contains(PRINTED_LIST).all() and any(len(parse_list(cell)) != 1 for cell in distinct)


def find_separator(cells: pl.Series) -> str | None:
    """Find a character that joins labels, judged by whether most of the parts also occur alone in a cell.

    In `Paris, TX` the parts never occur alone, so that comma is no separator.
    """
    alone = set(_list_distinct(cells))
    for separator in _list_present_separators(cells):
        parts = [part for each in _split_joined_cells(cells, separator) for part in each]
        if separator in SEPARATORS:
            if 2 * sum(part in alone for part in parts) > len(parts):
                return separator
        elif 4 * len(alone.intersection(parts)) > 3 * len(set(parts)) and _is_common(cells, separator):
            return separator
    return None


def find_doubtful_separator(cells: pl.Series) -> str | None:
    """Find a character that may separate labels, even though the parts seldom occur alone in a cell.

    The evidence is that a few parts appear in many combinations and in varying positions. Classes such as `red, small`
    do not count, since each part keeps its position. Nor do sequences, which repeat parts.
    """
    for separator in _list_present_separators(cells):
        joined = _split_joined_cells(cells, separator)
        places = Counter(part for part, _ in {(part, at) for each in joined for at, part in enumerate(each)})
        are_sets = all(len(set(each)) == len(each) for each in joined)
        are_mobile = 2 * sum(count > 1 for count in places.values()) > len(places)
        if len(joined) > len(places) and are_sets and are_mobile and _is_common(cells, separator):
            return separator
    return None


def find_used_separator(cells: pl.Series) -> str:
    """Choose the separator for cells that are known to hold labels.

    A usual separator is taken on sight. A space needs evidence, since it is as likely to lie within a label.
    """
    distinct = _list_distinct(cells)
    used = (each for each in SEPARATORS if distinct.str.contains(each, literal=True).any())
    return next(used, None) or find_doubtful_separator(cells) or SEPARATORS[0]


def _list_distinct(cells: pl.Series) -> pl.Series:
    return cells.unique().drop_nulls().cast(pl.String)


def _list_present_separators(cells: pl.Series) -> list[str]:
    """The possible separators that occur in any cell, the likeliest first."""
    text = "".join(_list_distinct(cells))
    return [separator for separator in SEPARATORS + RARE_SEPARATORS if separator in text]


def _is_common(cells: pl.Series, separator: str) -> bool:
    return cells.cast(pl.String).str.contains(separator, literal=True).sum() >= LEAST_JOINED_ROWS * len(cells)


def _split_joined_cells(cells: pl.Series, separator: str) -> list[list[str]]:
    """Split each distinct cell that contains the separator.

    For one of `RARE_SEPARATORS`, cells with only one part, such as `A+`, are left out.
    """
    distinct = _list_distinct(cells)
    joined = distinct.filter(distinct.str.contains(separator, literal=True))
    least = 1 if separator in SEPARATORS else 2
    return [
        each for each in split_labels(joined, separator, reads_lists=False).to_list() if len(each) >= least
    ]


def _unquote(item: str) -> str:
    if "\\" in item:
        with suppress(ValueError, SyntaxError):
            return str(json.loads(item) if item.startswith('"') else ast.literal_eval(item))
    return item[1:-1]
