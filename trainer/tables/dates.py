"""Dates and times as people write them."""

import polars as pl

MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:[T\s,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s?(?<half>[ap]m)?"
    r"\s?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?)?$"
)
DATE_HINT = (
    r"\d[-/.年]\s?\d+[-/.月]|^\d{4}-\d\d$|^\d{8}$|(?i)(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d\d"
)
"""A quick test that spares most columns the full parse."""


def read_dates(cells: pl.Series) -> dict[bool, pl.Series]:
    """Read cells with the day first (`True`) and with the month first. What is not a date becomes null."""
    if not cells.str.contains(DATE_HINT).any():
        return dict.fromkeys((True, False), pl.Series(cells.name, dtype=pl.Datetime("us")).clear(len(cells)))
    distinct = cells.unique()
    parts = distinct.str.extract_groups(MOMENT).struct.unnest().with_columns(day=_spaced(pl.col("day")))
    return {
        day_first: cells.replace_strict(distinct, parts.select(_day(day_first) + _time_in_utc()).to_series())
        for day_first in (True, False)
    }


def _spaced(day: pl.Expr) -> pl.Expr:
    """Reduce a day to three fields between spaces: `March 3rd, 2024` to `Mar 3 2024`."""
    return (
        day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")
        .str.replace(r"^(\d{4}-\d\d)$", "$1 01")
        .str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bsept\b", "sep")
        .str.replace_all(r"[\s,./年月日-]+", " ")
        .str.strip_chars()
    )


def _day(day_first: bool) -> pl.Expr:
    orders = ("%d %m" if day_first else "%m %d", "%d %B", "%B %d")
    layouts = {  # `%Y` alone would take `24` for the year 24
        r"^\d{4} ": ["%Y %m %d", "%Y %B %d"],
        r" \d{4}$": [f"{order} %Y" for order in orders],
        r"^\w+ \w+ \d\d$": [f"{order} %y" for order in orders],
    }
    day = pl.col("day")
    return pl.coalesce(
        pl.when(day.str.contains(shape)).then(day).str.to_date(layout, strict=False)
        for shape, alike in layouts.items()
        for layout in alike
    ).cast(pl.Datetime("us"))


def _time_in_utc() -> pl.Expr:
    def field(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(field("hour")).otherwise(field("hour") % 12 + 12 * (half == "pm"))
    zone = (field("zone_hour") * 60 + field("zone_minute")) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    seconds = (hour * 60 + field("minute") - zone) * 60 + field("second")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))
