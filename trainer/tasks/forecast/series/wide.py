"""Telling the user how to reshape a table that has a column for each period, where a forecast needs a row."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.column_types import Date
from trainer.readers.in_memory import Readable
from trainer.readers.sources import reader_for
from trainer.readers.tables.cells.dates import are_dates
from trainer.readers.tables.cells.periods import MONTH_NUMBERS, read_periods
from trainer.readers.tables.files.opening import describe_source, open_table
from trainer.readers.tables.reader import TableReader
from trainer.tasks.forecast.settings import ForecastSettings

LEAST_PERIODS = 3
NUMBERED = re.compile(r"(\D*)\d+")
"""Matches a name such as `d_1913`, `week 7` or `2019`, and captures what stands before the number."""


@contextmanager
def explain_wide_table(source: Readable, data: DataConfig) -> Iterator[None]:
    """Within the block, the error for a lacking time or target column gives way to that of `check_not_wide`."""
    try:
        yield
    except InputError as error:
        if any("has no column" in each.problem for each in error.mistakes):
            check_not_wide(source, data)
        raise


def check_not_wide(source: Readable, data: DataConfig) -> None:
    """Raise `InputError` if most of a table's columns are named after periods, and none of the others holds times."""
    reader = reader_for(source, data)
    if not isinstance(reader, TableReader):
        return
    table = open_table(reader.source, (), (), data.format)
    periods = _find_periods(table.header)
    others = [name for name in table.header if name not in periods]
    forecast = ForecastSettings.of(data).forecast
    if len(periods) < max(LEAST_PERIODS, len(others)) or (forecast and forecast.time in others):
        return
    time = forecast.time if forecast else "date"
    target = next((name for name in data.target if name not in table.header), "value")
    raise InputError(
        f"the table has a column for each period, from `{periods[0]}` to `{periods[-1]}`, "
        "and a forecast needs a row for each series and period",
        fix=f"reshape it, in pandas with `table.melt({others}, var_name={time!r}, value_name={target!r})`, "
        "or in Excel with Power Query's Unpivot Columns",
        place=describe_source(reader.source),
    )


def _find_periods(header: list[str]) -> list[str]:
    """Pick the column names that are dates, periods or months, or else those that differ only in a number."""
    names = pl.Series(header, dtype=pl.String)
    is_month = names.str.to_lowercase().is_in(list(MONTH_NUMBERS))
    dated = names.filter(are_dates(names) | read_periods(names, Date().first_year).is_not_null() | is_month)
    stems = {name: found[1] for name in header if (found := NUMBERED.fullmatch(name))}
    commonest = [stem for stem, _ in Counter(stems.values()).most_common(1)]
    return max(dated.to_list(), [name for name, stem in stems.items() if stem in commonest], key=len)
