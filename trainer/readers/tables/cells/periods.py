"""Months, quarters and ISO weeks as people write them. Each is read as its first day."""

import polars as pl

MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {"sept": 9} | {
    spelling: number for number, name in enumerate(MONTH_NAMES, 1) for spelling in (name, name[:3])
}

_NAME = f"(?<name>{'|'.join(MONTH_NUMBERS)})"
_YEAR, _ANY_YEAR, _BETWEEN = r"(?<year>\d{4})", r"(?<year>\d{4}|\d\d)", r"[\s,./:_'-]*"
_WEEK = r"(?:w|wk|cw|kw|week )(?<week>\d\d?)"
PERIODS = (
    _NAME + _BETWEEN + _ANY_YEAR,
    _ANY_YEAR + _BETWEEN + _NAME,
    _YEAR + r"(?:[-/年]|[ -]?m)(?<month>\d\d?)月?",
    r"(?<month>\d\d?)[-/]" + _YEAR,
    _ANY_YEAR + _BETWEEN + r"q(?<quarter>[1-4])",
    r"q(?<quarter>[1-4])" + _BETWEEN + _ANY_YEAR,
    r"(?<quarter>[1-4])q" + _BETWEEN + _ANY_YEAR,
    _YEAR + _BETWEEN + _WEEK + r"(?:-(?<weekday>[1-7]))?",
    _WEEK + r"[\s,./-]+" + _YEAR,
)
FIELDS = ("year", "name", "month", "quarter", "week", "weekday")


def parse_periods(cells: pl.Series) -> pl.DataFrame:
    """Split each cell into a column of text for each of `FIELDS`. All are null for a cell that names no period."""
    fields = pl.DataFrame(schema=dict.fromkeys(FIELDS, pl.String)).clear(len(cells))
    for pattern in (f"(?i)^{each}$" for each in PERIODS):
        if cells.str.contains(pattern).any():
            found = cells.str.extract_groups(pattern).struct.unnest()
            fields = fields.with_columns(fields[each.name].fill_null(each) for each in found)
    return fields


def read_periods(cells: pl.Series, first_year: int) -> pl.Series:
    """Read each period as its first day, or as null. Two-digit years lie in the century from `first_year`.

    >>> read_periods(pl.Series(["Mar-19", "2010Q4", "2020-W53", "2021-W53"]), 1970).dt.to_string("%F").to_list()
    ['2019-03-01', '2010-10-01', '2020-12-28', None]
    """

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    is_short = pl.col("year").str.len_chars() == 2
    year = pl.when(is_short).then(first_year + (number("year") - first_year) % 100).otherwise(number("year"))
    named = pl.col("name").str.to_lowercase().replace_strict(MONTH_NUMBERS, default=None)
    month = pl.coalesce(named, number("month"), 3 * number("quarter") - 2)
    week = pl.format("{} {} {}", year, "week", pl.col("weekday").fill_null("1"))
    start = pl.coalesce(
        pl.format("{} {} 1", year, month).str.to_date("%Y %m %d", strict=False),
        week.str.to_date("%G %V %u", strict=False),
    )
    return parse_periods(cells).select(start.cast(pl.Datetime("us")).alias(cells.name)).to_series()


def find_short_years(cells: pl.Series) -> pl.Series:
    """The year of each period that gives it in two digits, as `Jan-19` does. Null for other cells."""
    return parse_periods(cells)["year"].str.extract(r"^(\d\d)$").cast(pl.Int64, strict=False)


def may_be_days(cells: pl.Series) -> bool:
    """Whether cells such as `Jan-19` may mean 19 January and not January 2019.

    They may if, read as days of one year, they span no more days than they would span months in the other reading.
    """
    fields = parse_periods(cells)
    months = fields["name"].str.to_lowercase().replace_strict(MONTH_NUMBERS, default=None).cast(pl.Int64)
    numbers = fields["year"].cast(pl.Int64, strict=False)
    days = ("2000 " + months.cast(pl.String) + " " + fields["year"]).str.to_date("%Y %m %d", strict=False)
    if len(cells) < 2 or days.has_nulls():
        return False
    as_days, as_months = days.to_physical().to_numpy(), (12 * numbers + months).to_numpy()
    return bool(as_days.max() - as_days.min() <= as_months.max() - as_months.min())
