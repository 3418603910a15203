"""Finding how a column spells its dates, so that other dates can be spelt alike."""

import re

import polars as pl

from trainer.readers.tables.cells.periods import MONTH_NUMBERS

TOKEN = r"\d+|\p{L}+|[^\d\p{L}]+"
SAMPLED_CELLS = 400
YEARS = ("%Y", "%y")
CLOCK = ("%H", "%-H", "%I", "%-I", "%M", "%S", "%3f", "%6f", "%9f")
WORDS = ("%b", "%B", "%a", "%A", "%p", "%P")
ISO_DAY, ISO_MOMENT = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"
LETTER_CASES = {"upper:": pl.first().str.to_uppercase(), "lower:": pl.first().str.to_lowercase()}
"""Prefixes with which a layout asks for a letter case, for cells such as `JAN-24`."""


def format_times(times: pl.Series, layout: str) -> pl.Series:
    """Write times in a `strftime` layout, which may start with one of `LETTER_CASES`."""
    for prefix, recased in LETTER_CASES.items():
        if layout.startswith(prefix):
            return format_times(times, layout.removeprefix(prefix)).to_frame().select(recased).to_series()
    return times.dt.to_string(layout)


def find_layout(cells: pl.Series, times: pl.Series, *, day_first: bool) -> str | None:
    """Find the layout that writes `times` as `cells`. If cells differ in their number of parts, follow the fullest.

    >>> from datetime import datetime
    >>> find_layout(pl.Series(["3 MAY 24", "13 JUL 24"]), pl.Series([datetime(2024, 5, 3), datetime(2024, 7, 13)]),
    ...             day_first=True)
    'upper:%-d %b %y'
    """
    sample = pl.DataFrame({"cell": cells, "time": times}).unique("cell").sort("time", "cell")
    sample = sample.with_columns(tokens=pl.col("cell").str.extract_all(TOKEN))
    sample = sample.filter(pl.col("tokens").list.len() == pl.col("tokens").list.len().max())
    sample = sample.sample(min(len(sample), SAMPLED_CELLS), seed=0)
    cells, times, example = sample["cell"], sample["time"], sample["tokens"][0].to_list()
    layout, used = "", set[str]()
    for index in range(len(example)):
        tokens = sample["tokens"].list.get(index).str.to_lowercase()
        unused = (each for each in _list_directives(example, index, day_first) if each[-1] not in used)
        matching = (each for each in unused if (times.dt.to_string(each).str.to_lowercase() == tokens).all())
        if directive := next(matching, None):
            used |= {directive[-1], *("HI" if directive[-1] in "HI" else "")}
            layout += "%P" if directive == "%p" and example[index].islower() else directive
        elif tokens.n_unique() == 1:
            layout += example[index].replace("%", "%%")
        else:
            return None
    # Late days and months do not show whether they are padded, but as a rule both are or neither is.
    unpadded = re.sub("%([dm])", r"%-\1", layout) if re.search("%-[dm]", layout) else layout
    variants = (prefix + each for each in (unpadded, layout) for prefix in ("", *LETTER_CASES))
    return next((each for each in variants if (format_times(times, each) == cells).all()), layout)


def _list_directives(tokens: list[str], index: int, day_first: bool) -> tuple[str, ...]:
    """The `strftime` directives that the token at `index` may stand for, likeliest first, judged by its neighbours."""
    before, after = "".join(tokens[:index]).lower(), "".join(tokens[index + 1 :]).lower()
    if not tokens[index].isdigit():
        return WORDS
    if re.match(r":\d", after) or re.search(r"\d:", before):
        has_half = after.endswith(("am", "pm"))
        return tuple(each for each in CLOCK if each[-1] != ("H" if has_half else "I"))
    if re.search(r"(\b|\d)(w|wk|cw|kw|week )$", before):
        return "%V", "%-V"
    if re.search(r"(\b|\d)(w|wk|cw|kw|week )\d", "".join(tokens).lower()):
        return "%G", "%u"
    if len(tokens[index]) == 1 and (before.endswith("q") or after.startswith("q")):
        return ("%q",)
    has_month_name = any(token.lower() in MONTH_NUMBERS for token in tokens)
    days = ("%d", "%-d")
    months = () if has_month_name else ("%m", "%-m")
    if sum(token.isdigit() for token in tokens) == 1 or "q" in map(str.lower, tokens):
        return "%Y%m%d", *YEARS
    is_day_next = day_first and sum(map(str.isdigit, tokens)) > 2 and not re.search(r"\d{4}", before)
    return "%Y%m%d", *(days + months if is_day_next else months + days), *YEARS
