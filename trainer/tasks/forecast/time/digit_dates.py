"""Dates that look like numbers, such as `202312` or `2023.12`. Only a whole column can show that they are dates."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from trainer.readers.tables.cells.dates import UNIX_UNITS, read_unix_times

FIELD_PATTERNS = {
    "%Y": r"(?<year>(?:1[6-9]|2[01])\d\d)",
    "%G": r"(?<year>(?:1[6-9]|2[01])\d\d)",
    "%y": r"(?<short_year>\d\d)",
    "%q": r"(?<quarter>[1-4])",
    "%m": r"(?<month>\d\d)",
    "%-m": r"(?<month>[1-9]\d?)",
    "%V": r"(?<week>\d\d)",
    "%-V": r"(?<week>[1-9]\d?)",
    "%j": r"(?<ordinal>\d{3})",
    "%d": r"(?<day>\d\d)",
    "%H": r"(?<hour>\d\d)",
    "%M": r"(?<minute>\d\d)",
    "%S": r"(?<second>\d\d)",
}
DECIMAL_MONTHS = "%Y.%m"
UNIX_LAYOUTS = {f"unix {unit}": unit for unit in UNIX_UNITS}
DIGIT_LAYOUTS = (
    *("%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%y%m%d", "%d%m%Y", "%m%d%Y", "%m%Y", "%Y%j"),
    *("%Y%q", "%G%V", DECIMAL_MONTHS, "%Y.%-m", "%Y.%q", "%G.%V", "%m.%Y"),
    *("%Y-%m", "%Y-%-m", "%Y/%m", "%Y/%-m", "%G-%V", "%G-%-V", "%G/%V"),
    *UNIX_LAYOUTS,
)  # fmt: skip
"""The layouts of all-digit dates, in `strftime` notation. If two suit a column equally well, the earlier wins."""
DIGIT_CELL = r"^\d+([./-]\d+)?$"
NEARLY_ALL = 0.9
SAMPLED_CELLS = 5_000


@dataclass(frozen=True, order=True)
class _Fit:
    """How well a date layout suits a column. A better fit compares greater.

    Evenness counts first. If it did not, months with a thirteenth for the year's total would pass as weeks.
    """

    evenness: float
    """The median gap between the sorted dates, divided by the mean gap. It is 1 if no date is missing."""
    share: float
    """The share of the cells that the layout can read."""

    @classmethod
    def of(cls, values: pl.Series) -> "_Fit":
        gaps = np.diff(np.unique(values.drop_nulls().to_physical().to_numpy()))
        evenness = min(np.median(gaps) / gaps.mean(), 1) if len(gaps) else 1
        return cls(round(float(evenness), 1), values.count() / len(values))


def find_digit_layout(cells: pl.Series, *, must_be_dates: bool) -> str | None:
    """Find a layout in which nearly all distinct `cells` are dates. None if they are better taken as numbers."""
    sample = cells.sort().head(SAMPLED_CELLS)
    if sample.is_empty() or sample.str.contains(DIGIT_CELL).mean() < NEARLY_ALL:  # type: ignore[operator]
        return None
    fits = {layout: _Fit.of(read_digit_dates(sample, layout)) for layout in DIGIT_LAYOUTS}
    layout = max(
        (each for each in fits if fits[each].share >= NEARLY_ALL), key=fits.__getitem__, default=None
    )
    if layout is None:
        return "%Y" if must_be_dates and not read_digit_dates(sample, "%Y").has_nulls() else None
    numbers = np.sort(sample.cast(pl.Float64, strict=False).drop_nulls().to_numpy())
    steps = np.diff(numbers)
    are_evenly_spaced = len(steps) and np.allclose(steps, steps[0])
    return None if are_evenly_spaced and fits[layout].share < 1 and not must_be_dates else layout


def read_digit_dates(cells: pl.Series, layout: str) -> pl.Series:
    """Read cells as dates in one of the `DIGIT_LAYOUTS`. A cell that does not fit becomes null.

    >>> read_digit_dates(pl.Series(["2023.09", "2023.1", "2023.13"]), "%Y.%m").dt.to_string("%F").to_list()
    ['2023-09-01', '2023-10-01', None]
    """
    if layout in UNIX_LAYOUTS:
        return read_unix_times(cells, UNIX_LAYOUTS[layout])
    if layout == DECIMAL_MONTHS:  # as a number, October has lost its last zero
        cells = cells.str.replace(r"\.1$", ".10")
    pattern = re.sub(r"%-?\w|.", lambda part: FIELD_PATTERNS.get(part[0]) or re.escape(part[0]), layout)
    fields = cells.str.extract_groups(f"^{pattern}$").struct.unnest().cast(pl.Int64, strict=False)

    def field_or(name: str, default: int | pl.Expr) -> pl.Expr:
        if name in fields:
            return pl.col(name)
        return default if isinstance(default, pl.Expr) else pl.lit(default)

    year = field_or("year", 1970 + (field_or("short_year", 0) - 1970) % 100)
    if "week" in fields:
        day = pl.format("{} {} 1", year, "week").str.to_date("%G %V %u", strict=False)
    elif "ordinal" in fields:
        day = pl.format("{} {}", year, "ordinal").str.to_date("%Y %j", strict=False)
    else:
        month = field_or("month", 3 * field_or("quarter", 1) - 2)
        day = pl.format("{} {} {}", year, month, field_or("day", 1)).str.to_date("%Y %m %d", strict=False)
    hour, minute, second = (field_or(name, 0) for name in ("hour", "minute", "second"))
    moment = day.cast(pl.Datetime("us")) + pl.duration(hours=hour, minutes=minute, seconds=second)
    is_valid = (hour <= 24) & (minute < 60) & (second < 60)
    return fields.select(pl.when(is_valid).then(moment).alias(cells.name)).to_series()


def write_digit_dates(times: pl.Series, layout: str) -> pl.Series:
    if layout in UNIX_LAYOUTS:
        return times.dt.epoch(UNIX_LAYOUTS[layout]).cast(pl.String)
    return times.dt.to_string(layout)
