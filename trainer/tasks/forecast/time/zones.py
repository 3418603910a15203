"""Converting between UTC and local time, for series in which each row has its own zone.

Moments are naive datetimes in UTC. A zone is a name such as `Europe/Paris` or an offset such as `+05:30`, and null
for a time that has none.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trainer.readers.tables.cells.zones import convert_to_zone, is_offset

UTC = "+00:00"
SEASONAL_ZONES = (
    *("Europe/Paris", "Europe/London", "Europe/Athens", "Atlantic/Azores", "America/New_York"),
    *("America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax"),
    *("America/St_Johns", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "America/Santiago"),
    *("America/Sao_Paulo", "America/Asuncion", "America/Mexico_City", "America/Havana", "America/Nuuk"),
    *("Asia/Jerusalem", "Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "Africa/Casablanca"),
    *("Europe/Moscow", "Europe/Istanbul"),
)
"""One zone for each widespread set of rules by which clocks change, the commonest first."""


def to_local(moments: pl.Series, zones: pl.Series) -> pl.Series:
    """Convert moments in UTC to the local time of each row's zone."""
    local = moments
    for zone, rows in _group_by_zone(zones):
        local = local.clone().scatter(rows, convert_to_zone(zone, moments[rows]))
    return local


def to_utc(local: pl.Series, zones: pl.Series) -> pl.Series:
    """Convert local times to UTC. A time that occurs twice means the first, and one that clocks skip moves forward."""
    moments = local
    for zone, rows in _group_by_zone(zones):
        own = local[rows]
        day_before = own.dt.offset_by("-1d")
        found = own - (convert_to_zone(zone, day_before) - day_before)
        if not is_offset(zone):
            exact = own.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            found = exact.dt.convert_time_zone("UTC").dt.replace_time_zone(None).fill_null(found)
        moments = moments.clone().scatter(rows, found)
    return moments


def name_zones(
    moments: pl.Series, zones: pl.Series, series: NDArray[np.intp], known: Sequence[str]
) -> pl.Series:
    """Replace the offsets of each series by a named zone that explains them all, so that future offsets are known.

    The `known` zones are tried first. Others are tried only for a series whose offset changes.
    """
    is_open = zones.str.contains("^[+-]").fill_null(False).to_numpy()
    if not is_open.any():
        return zones
    local, count = to_local(moments, zones), int(series.max()) + 1
    pairs = pl.DataFrame({"series": series, "zone": zones}).unique()
    changes = (np.bincount(pairs["series"].to_numpy(), minlength=count) > 1)[series]
    for name in (name for name in (*known, *SEASONAL_ZONES) if not is_offset(name)):
        rows = np.flatnonzero(is_open & (changes | (name in known)))
        differs = (convert_to_zone(name, moments[rows]) != local[rows]).to_numpy()
        fitting = rows[np.bincount(series[rows], differs, count)[series[rows]] == 0]
        zones = zones.clone().scatter(fitting, name)
        is_open = is_open & ~np.isin(np.arange(len(zones)), fitting)
    return zones


def _group_by_zone(zones: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    for zone in zones.drop_nulls().unique():
        yield zone, (zones == zone).arg_true()
