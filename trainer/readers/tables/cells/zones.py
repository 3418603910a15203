"""Time zones. A zone is a name such as `Europe/Paris` or an offset such as `+05:30`.

Moments are naive datetimes in UTC.
"""

import polars as pl


def is_offset(zone: str) -> bool:
    return zone.startswith(("+", "-"))


def format_offset(minutes: int) -> str:
    """Write an offset from UTC as a zone.

    >>> format_offset(-210)
    '-03:30'
    """
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def restore_zone(moments: pl.Series, zone: str) -> pl.Series:
    """Put moments in UTC back into `zone`. If the zone is an offset, which no dtype holds, they become text."""
    if is_offset(zone):
        return convert_to_zone(zone, moments).dt.to_string("%F %T%.f") + zone
    return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def convert_to_zone(zone: str, moments: pl.Series) -> pl.Series:
    """Convert moments in UTC to the local time of one zone."""
    if is_offset(zone):
        hours, minutes = zone[1:].split(":")
        return moments.dt.offset_by(f"{zone[0].strip('+')}{hours}h{minutes}m")
    return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
