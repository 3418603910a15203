"""A table whose rows are sorted by series and time, with each time occurring once in a series."""

import hashlib
import unicodedata
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from layers.errors import InputError, counted
from trainer.data.rows import Array, Indices, as_float64, first_true
from trainer.data.table import LINES_PER_FILE, Table
from trainer.tasks.forecast.settings import ForecastConfig
from trainer.tasks.forecast.time.form import TimeWriter, are_days

MOMENT = "\0moment"
"""The column by which rows are ordered and compared: a zoned time in UTC, and any other time unchanged."""
ZONE = "\0zone"
"""The column of each row's time zone, which is null for a time that has none."""
SERIES = "\0series"
"""The column that tells the series apart: each row's ids, tidied and joined. It is empty if there are no id columns."""
ID_SEPARATOR = "\x1f"
INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


@dataclass(frozen=True, kw_only=True)
class SeriesTable(Table):
    """A sorted table of series.

    Its time column holds local times, beside `MOMENT` and `ZONE`. Its id columns keep the source's spelling, beside
    `SERIES`.
    """

    writer: TimeWriter
    end: Table | None = None
    """If these are only some of a source's series, its last row that has a target."""


def format_time(times: pl.Series, row: int) -> str:
    if not times.dtype.is_temporal():
        return f"{times[int(row)]:.15g}"
    return str(times.slice(int(row), 1).dt.to_string("%F" if are_days(times) else "%F %T%.f")[0])


def require_keys(table: Table, forecast: ForecastConfig) -> None:
    if not len(table.lines):
        raise InputError("there are no rows", fix="give a row for each step", place=table.source)
    for name in (*forecast.ids, forecast.time):
        if (row := first_true(table.frame[name].is_null())) is not None:
            raise InputError(
                f"`{name}` is blank", fix="fill it in, or remove the row", place=table.place(row)
            )


def tidy_ids(ids: pl.Series) -> pl.Series:
    """Give one spelling to ids that differ only in spacing, invisible characters, an accent's encoding or `.0`.

    >>> tidy_ids(pl.Series(["North\u00a0Gate", "North  Gate"])).unique().to_list()
    ['North Gate']
    """
    distinct = ids.unique()
    tidied = [" ".join(unicodedata.normalize("NFC", each).translate(INVISIBLE).split()) for each in distinct]
    return ids.replace_strict(distinct, pl.Series(tidied, dtype=pl.String).str.replace(r"^(\d+)\.0$", "$1"))


def make_series_keys(frame: pl.DataFrame, forecast: ForecastConfig, *, tidies: bool) -> pl.Series:
    """Make the column `SERIES` for the rows of a frame."""
    ids = [tidy_ids(frame[name]) if tidies else frame[name] for name in forecast.ids]
    keys = pl.concat_str(ids, separator=ID_SEPARATOR) if ids else pl.repeat("", len(frame))
    return pl.select(keys.alias(SERIES)).to_series()


def describe_series(frame: pl.DataFrame, row: int, forecast: ForecastConfig) -> str:
    """Name the series of one row of a frame for a message, as in "`store` 4, `item` 17"."""
    return ", ".join(f"`{name}` {frame[name][int(row)]:.40}" for name in forecast.ids) or "the series"


def sort_series(
    table: SeriesTable, forecast: ForecastConfig, *, merges_repeats: bool, remedy: str | None = None
) -> SeriesTable:
    """Sort rows by id and time, and reject a time that occurs twice in a series, with any given `remedy`.

    An hour that repeats when clocks go back is allowed. With `merges_repeats` its two rows are averaged, and
    without it the first is kept.
    """
    keys = [SERIES, MOMENT]
    order = table.frame.select(pl.arg_sort_by(keys, maintain_order=True)).to_series().to_numpy()
    table = table.take(order.astype(np.intp))
    times, moments = table.frame[forecast.time], table.frame[MOMENT]
    repeats = np.r_[False, continues_series(table) & (moments[1:] == moments[:-1]).to_numpy()]
    if not repeats.any():
        return table
    is_explained = _clocks_go_back(times) & ~np.roll(repeats, 1)
    if (row := first_true(repeats & ~is_explained)) is not None:
        series = f" of {describe_series(table.frame, row, forecast)}" if forecast.ids else ""
        fix = remedy or (
            "list all the columns that tell the series apart under `data.forecast.id`; "
            "or keep one row for each time, or add them up"
        )
        problem = f"`{forecast.time}` {format_time(times, row)}{series} is also at {table.place(row - 1)}"
        raise InputError(problem, fix=fix, place=table.place(row))
    fate = "merged with the first" if merges_repeats else "left out"
    note = f"{counted(int(repeats.sum()), 'row')} of an hour that repeats when the clocks go back {fate}"
    kept = replace(table.filter(pl.Series(~repeats)), notes=[*table.notes, note])
    if not merges_repeats:
        return kept
    numbered = table.frame.with_columns(pl.Series("\0step", np.cumsum(~repeats)))
    groups = numbered.group_by("\0step", maintain_order=True)
    merged = groups.agg(
        pl.nth(index).mean() if each.dtype == pl.Float64 else pl.nth(index).sort(nulls_last=True).first()
        for index, each in enumerate(table.frame)
    )
    return replace(kept, frame=merged.drop("\0step"))


def continues_series(table: Table) -> Array:
    """For each sorted row but the last, whether the next row belongs to the same series."""
    keys = table.frame[SERIES]
    return (keys[1:] == keys[:-1]).to_numpy()


def number_series(table: Table) -> Indices:
    """For each ordered row, the number of its series."""
    return np.asarray(np.r_[0, np.cumsum(~continues_series(table))], np.intp)


def are_filled(table: Table, columns: list[str]) -> Array:
    """For each row, whether any of `columns` has a value."""
    return np.asarray(np.any([table.frame[name].is_not_null().to_numpy() for name in columns], 0))


def digest_series(table: SeriesTable, forecast: ForecastConfig, columns: list[str]) -> str:
    """Hash the values in `columns`. The digest stays the same if the file is moved, reordered or saved again."""
    digest = hashlib.sha256()
    for name in sorted(columns):
        values = table.frame[SERIES if name in forecast.ids else MOMENT if name == forecast.time else name]
        if values.dtype == pl.String:  # labels match in any letter case and spacing
            cells = values.fill_null("").str.to_lowercase().str.replace_all(r"\s", "")
            digest.update(cells.str.join("\0").item().encode())
        else:
            digest.update(np.nan_to_num(as_float64(values), nan=np.inf).astype("<f8").tobytes())
    return digest.hexdigest()


def _clocks_go_back(times: pl.Series) -> Array:
    """Mark the times in a night when clocks go back in Europe, North America, Australia or New Zealand."""
    if not times.dtype.is_temporal():
        return np.zeros(len(times), bool)
    month, day = times.dt.month(), times.dt.day()
    is_the_week = ((month == 10) & (day >= 25)) | (month.is_in([4, 11]) & (day <= 7))
    return (is_the_week & (times.dt.weekday() == 7) & times.dt.hour().is_between(1, 3)).to_numpy()


def stack_tables(earlier: SeriesTable, later: SeriesTable) -> SeriesTable:
    """Stack two tables, keeping the columns and the writer of `later`, and each row's own file and line."""
    files = [*(earlier.files or [earlier.source])]
    frame = pl.concat([earlier.frame[later.frame.columns], later.frame])
    lines = pl.concat([earlier.lines, later.lines + LINES_PER_FILE * len(files)])
    return replace(later, frame=frame, lines=lines, files=[*files, *(later.files or [later.source])])


def find_last_filled(table: Table, targets: list[str]) -> Table | None:
    """Find the latest row that has a target value, if any has."""
    moments = pl.Series(as_float64(table.frame[MOMENT])).set(pl.Series(~are_filled(table, targets)), None)
    return None if (row := moments.arg_max()) is None else table.take(np.array([row]))
