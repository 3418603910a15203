"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from layers.errors import InputError
from trainer.config.table_format import TableFormat
from trainer.data.column_types import Date
from trainer.readers.tables.cells.columns import quote_cell
from trainer.readers.tables.cells.periods import find_short_years, may_be_days, read_periods
from trainer.readers.tables.cells.zones import format_offset
from trainer.readers.tables.names import names_births

ZONES_BY_HOURS = {
    -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "CST MDT", -5: "EST CDT", -4: "AST EDT",
    -3.5: "NST", -3: "ADT BRT ART", -2.5: "NDT", 0: "Z UTC GMT WET", 1: "CET MEZ BST WEST WAT",
    2: "CEST MESZ EET CAT SAST", 3: "EEST MSK EAT", 5: "PKT", 5.5: "IST", 7: "ICT WIB", 8: "SGT HKT AWST",
    9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
}  # fmt: skip
ZONE_HOURS = {zone: float(hours) for hours, zones in ZONES_BY_HOURS.items() for zone in zones.split()}
MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:[T\s,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?(?:\s?(?<half>[ap]m))?"
    rf"(?<suffix>\s{{0,2}}(?<zone>{'|'.join(ZONE_HOURS)})?"
    r"(?:(?<sign>[+-])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?(?: [a-z]{3,4}| \([a-z ]+\))?)?"
    r"(?:\s?\[?(?<region>[a-z]+/[a-z_/-]+)\]?)?)(?: (?<year>\d{4}))?)?$"
)
"""The pattern of a date with an optional time and zone. The year may come last, as in `Sat Jan 20 07:37 EST 2024`."""
ISO_MOMENT = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:[0-5]\d(\.\d{1,6})?)?$"
DATE_HINT = re.compile(
    r"\d[-/.年]\s?\d+[-/.月]|^\d{4}-\d\d$|^\d{8}$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d\d", re.I
)
"""A quick test for cells that may be dates, which spares most columns the full parse."""
SHORT_DAY = r"^(?<first>\w{1,2}|\p{L}+) (?<middle>\w+) (?<last>\d\d?)$"
"""The pattern of a date whose year has two digits, once `_space_fields` has reduced it to three fields."""

UnixUnit = Literal["s", "ms", "us", "ns"]
UNIX_UNITS: dict[UnixUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
"""The units of Unix times, each with its count per second."""
UNIX_SECONDS = (2 * 10**8, 5 * 10**9)
"""The range of Unix times that are accepted, in seconds: the years 1976 to 2128.

The range is narrow enough that a number's size shows its unit, and that a date such as `20240325` falls outside it.
"""
COMPACT_MOMENT = r"^(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])([01]\d|2[0-4])([0-5]\d)?$"
"""The pattern of a date and hour in bare digits. `2024032513` matches, and so is not read as a Unix time in 2034."""

EARLIEST_MIDDLE_YEAR = 1945
"""A column's two-digit years are expanded so that their midpoint falls in the 100 years that start with this one."""
MIN_GAP_YEARS = 3
MIN_MONTH_DAYS = 28


def read_dates(cells: pl.Series, type: Date) -> dict[bool, pl.Series]:
    """Read cells as dates twice: with the day first (key `True`) and with the month first. Other cells become null."""
    if cells.str.contains(ISO_MOMENT).all():  # the usual case, and ten times as quick
        padded = cells.str.replace("T", " ", literal=True).str.replace(r"^.{10}$", "$0 00:00:00")
        moments = padded.str.to_datetime("%F %T%.f", time_unit="us", strict=False)
        return {True: moments, False: moments}
    parts = _split_moments(cells).with_columns(day=_add_century(pl.col("day"), type))
    unordered = cells.clear(len(cells)).cast(pl.Datetime("us"))
    if type.periods:
        unordered = read_periods(cells, type.first_year)
    if cells.str.contains(r"^\d{9}").any():
        numbers = cells.set(cells.str.contains(COMPACT_MOMENT).fill_null(False), None)
        unordered = pl.select(
            pl.coalesce(unordered, *(read_unix_times(numbers, u) for u in UNIX_UNITS))
        ).to_series()
    readings = {}
    for day_first in (True, False):
        moments = parts.select(_parse_day(day_first) + _compute_utc_time()).to_series().alias(cells.name)
        moments = _convert_regions_to_utc(moments, parts["region"].set(parts["sign"].is_not_null(), None))
        readings[day_first] = unordered.fill_null(moments)
    return readings


def read_unix_times(cells: pl.Series, unit: UnixUnit) -> pl.Series:
    """Read cells as counts of `unit` since 1970. Times outside `UNIX_SECONDS` become null."""
    whole = cells.str.extract(r"^(\d{9,19})(?:\.\d+)?$").cast(pl.Int64, strict=False)
    fraction = ("0" + cells.str.extract(r"(\.\d+)$")).cast(pl.Float64, strict=False).fill_null(0)
    per_second = UNIX_UNITS[unit]
    seconds, within = whole // per_second, (whole % per_second + fraction) / per_second
    seconds = seconds.set(~seconds.is_between(*UNIX_SECONDS).fill_null(False), None)
    return (seconds * 10**6 + (within * 1e6).round().cast(pl.Int64)).cast(pl.Datetime("us"))


def split_zones(cells: pl.Series) -> pl.DataFrame:
    """Split each written time into three columns: its `zone`, the `suffix` that spells the zone, and the `rest`.

    A zone is a name such as `Europe/Paris`, an offset such as `+05:30`, or null.
    """
    parts = cells.to_frame("cell").with_columns(suffix=pl.lit(None, pl.String), zone=pl.lit(None, pl.String))
    if not cells.str.contains(ISO_MOMENT).all():
        parts = cells.str.extract_groups(MOMENT).struct.unnest().with_columns(cell=cells)
        minutes = parts.select(_compute_offset_minutes().cast(pl.Int64)).to_series()
        offsets = minutes.replace_strict({each: format_offset(each) for each in minutes.unique()})
        zone = (
            pl.when(pl.col("sign").is_null() & pl.col("region").is_not_null())
            .then("region")
            .when(pl.col("sign").is_not_null() | pl.col("zone").is_not_null())
            .then(offsets)
        )
        parts = parts.with_columns(zone=zone)
    suffix = pl.when(pl.col("zone").is_not_null()).then("suffix").fill_null("")
    return parts.select("zone", suffix=suffix, rest=pl.col("cell").str.strip_suffix(suffix))


def are_dates(cells: pl.Series) -> pl.Series:
    """Mark the cells that are dates in any order of fields.

    `Jan-19` does not count, as it may be a day with no year.
    """
    readings = [
        values for first in (False, True) for values in read_dates(cells, Date(year_first=first)).values()
    ]
    return pl.select(pl.coalesce(readings).is_not_null()).to_series() & find_short_years(cells).is_null()


def learn_years(cells: pl.Series, format: TableFormat, place: str) -> tuple[Date, str | None]:
    """Decide where a training column writes two-digit years, and in which century they lie.

    Returns the column's type, and a note for the user if the column has such years.
    """
    if len(digits := find_short_years(cells).drop_nulls()):
        if format.first_year is None and may_be_days(cells):
            raise InputError(
                f"{quote_cell(cells[0])} in column `{cells.name}` may be a month, or a day without its year",
                fix="add the year to each day; for months, set `data.format.first_year` to the earliest year",
                place=place,
            )
        return _settle_century(digits, False, cells.name, format, place)
    # Cells with a four-digit year are spared the full parse.
    cells = cells.filter(~cells.str.contains(r"^\d{4}|[-/. ]\d{4}[ ,T]+\d\d?:"))
    fields = _split_moments(cells)["day"].str.extract_groups(SHORT_DAY).struct.unnest()
    is_short = fields["last"].is_not_null()
    cells, fields = cells.filter(is_short), fields.filter(is_short)
    if cells.is_empty():
        return Date(
            year_first=bool(format.year_first), first_year=format.first_year or Date().first_year
        ), None
    year_first = _is_year_first(cells, fields, format, place)
    digits = fields["first" if year_first else "last"].cast(pl.Int64, strict=False).drop_nulls()
    return _settle_century(digits, year_first, cells.name, format, place)


def _settle_century(
    digits: pl.Series, year_first: bool, name: str, format: TableFormat, place: str
) -> tuple[Date, str]:
    digits = digits.unique().sort()
    first_year = format.first_year or _choose_first_year(digits, name, place)
    years = [first_year + (year - first_year) % 100 for year in digits] or [first_year]
    position = "first" if year_first else "last"
    evidence = f"two-digit years, written {position}, read as {min(years)} to {max(years)}"
    return Date(year_first=year_first, first_year=first_year), evidence


def _is_year_first(cells: pl.Series, fields: pl.DataFrame, format: TableFormat, place: str) -> bool:
    """Whether dates such as `24-03-25` start with their two-digit year.

    Unless the settings say, the order that gives more valid dates wins. In a tie, the year is first if the last field
    has about as many distinct values as a month has days. Raise `InputError` if the order stays in doubt.
    """
    if format.year_first is not None:
        return format.year_first
    as_last, as_first = (
        max(values.count() for values in read_dates(cells, Date(year_first=first)).values())
        for first in (False, True)
    )
    if as_first != as_last:
        return as_first > as_last
    if format.day_first is not None or fields["last"].n_unique() <= fields["first"].n_unique():
        return False
    if fields["last"].n_unique() >= MIN_MONTH_DAYS:
        return True
    problem = f"{quote_cell(cells[0])} in column `{cells.name}` may start or end with its year"
    raise InputError(problem, fix="set `data.format.year_first` to true or false", place=place)


def _choose_first_year(digits: pl.Series, name: str, place: str) -> int:
    """Choose the earliest year that a column's two-digit years can stand for. `digits` holds them, sorted.

    The 100-year window starts in the widest gap between the years, so that they stay close together. For a column named
    as birth dates, it ends with the current year.
    """
    usual = Date().first_year
    if names_births(name):
        return date.today().year - 99
    if digits.is_empty():
        return usual
    years = digits.to_numpy()
    gaps = np.diff(years, prepend=years[-1] - 100)
    if gaps.max() < MIN_GAP_YEARS:
        problem = f"the two-digit years of column `{name}` fill a century, which may start at any of them"
        raise InputError(problem, fix="set `data.format.first_year` to the earliest year", place=place)
    span = 100 - int(gaps.max())
    middle = EARLIEST_MIDDLE_YEAR + (int(years[gaps.argmax()]) + span // 2 - EARLIEST_MIDDLE_YEAR) % 100
    earliest = middle - span // 2
    return usual if usual <= earliest and earliest + span < usual + 100 else earliest - (99 - span) // 2


def _split_moments(cells: pl.Series) -> pl.DataFrame:
    parts = cells.str.extract_groups(MOMENT).struct.unnest()
    return parts.with_columns(
        day=_space_fields(pl.concat_str("day", "year", separator=" ", ignore_nulls=True))
    )


def _space_fields(day: pl.Expr) -> pl.Expr:
    """Reduce a day to three fields between spaces: `March 3rd, 2024` to `Mar 3 2024`."""
    return (
        day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")
        .str.replace(r"^(\d{4}-\d\d)$", "$1 01")
        .str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"(?i)\bsept\b", "sep")
        .str.replace_all(r"[\s,./年月日-]+", " ")
        .str.strip_chars()
    )


def _add_century(day: pl.Expr, type: Date) -> pl.Expr:
    """Expand the two-digit year of a date to four digits."""
    shape = r"^(\d\d)( \w+ \d\d?)$" if type.year_first else r"^(\w{1,2} \w+ |\p{L}+ \w+ )(\d\d)$"
    digits = day.str.extract(shape, 1 if type.year_first else 2).cast(pl.Int64, strict=False)
    year = (type.first_year + (digits - type.first_year) % 100).cast(pl.String)
    rest = day.str.extract(shape, 2 if type.year_first else 1)
    return pl.coalesce(year + rest if type.year_first else rest + year, day)


def _parse_day(day_first: bool) -> pl.Expr:
    orders = ("%d %m" if day_first else "%m %d", "%d %B", "%B %d")
    layouts = {  # `%Y` alone would take `24` for the year 24
        r"^\d{4} ": ["%Y %m %d", "%Y %B %d"],
        r" \d{4}$": [f"{order} %Y" for order in orders],
    }
    day = pl.col("day")
    return pl.coalesce(
        pl.when(day.str.contains(shape)).then(day).str.to_date(layout, strict=False)
        for shape, alike in layouts.items()
        for layout in alike
    ).cast(pl.Datetime("us"))


def _parse_field(field: str) -> pl.Expr:
    return pl.col(field).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _compute_offset_minutes() -> pl.Expr:
    offset = _parse_field("zone_hour") * 60 + _parse_field("zone_minute")
    named = pl.col("zone").str.to_uppercase().replace_strict(ZONE_HOURS, default=0.0) * 60
    return (
        pl.when(pl.col("sign") == "-").then(-offset).when(pl.col("sign") == "+").then(offset).otherwise(named)
    )


def _compute_utc_time() -> pl.Expr:
    half = pl.col("half").str.to_lowercase()
    afternoon = pl.when(half == "pm").then(12).otherwise(0)
    hour = pl.when(half.is_null()).then(_parse_field("hour")).otherwise(_parse_field("hour") % 12 + afternoon)
    seconds = (hour * 60 + _parse_field("minute") - _compute_offset_minutes()) * 60 + _parse_field("second")
    return pl.duration(microseconds=(seconds * 1e6).round().cast(pl.Int64))


def _convert_regions_to_utc(moments: pl.Series, regions: pl.Series) -> pl.Series:
    """Convert to UTC the moments that name a zone such as `Europe/Paris`. An unknown zone gives null."""
    for region in regions.drop_nulls().unique():
        in_utc = moments.clear(len(moments))
        with suppress(pl.exceptions.ComputeError):
            local = moments.dt.replace_time_zone(region, ambiguous="earliest", non_existent="null")
            in_utc = local.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        moments = in_utc.zip_with(regions.eq_missing(region), moments)
    return moments
