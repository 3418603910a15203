"""Which columns of a table are the time and the id of its series, for `stackfit init --horizon`."""

import re
from itertools import combinations

import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.column_types import Date
from trainer.dataset.split_plans import TIME_NAME
from trainer.readers.sources import reader_for
from trainer.readers.tables.cells.periods import read_periods
from trainer.tasks.forecast.series.wide import check_not_wide, explain_wide_table
from trainer.tasks.forecast.time.digit_dates import find_digit_layout

STEP_NAME = re.compile(r"(?i)(^|[\W_])(step|hour|index|ds)s?$")
MOSTLY_UNIQUE = 0.99
"""The share of rows whose id and time must be unique. A few repeats are left for the run to report by line."""
MOST_IDS, MOST_CANDIDATES, TIMES_EXAMINED = 4, 12, 8
NEARLY_AS_FEW = 1.1


def find_series_columns(data: DataConfig, time: str | None, *, has_id: bool) -> dict[str, str | list[str]]:
    """Guess `data.forecast.time` unless `time` is given, and `data.forecast.id` unless the user `has_id`.

    The time column holds dates, periods, or numbers under a name such as `step`. The ids are the columns that make
    the times unique with the fewest series.
    """
    if not data.target:
        raise InputError("nothing says what to forecast", fix="add --target NAME")
    data = data.clone(types=dict.fromkeys(data.target, "number") | data.types)
    source = data.sources()["train"]
    with explain_wide_table(source, data):
        learnt = reader_for(source, data).learn({})
    if left_out := list(learnt.left_out):  # the time of one series differs in every row
        learnt = reader_for(source, data.clone(types=dict.fromkeys(left_out, "text") | data.types)).learn({})
    frame = learnt.rows.table.frame
    types = {
        name: kind.type for name, kind in learnt.types.items() if name not in data.target and name in frame
    }
    times = [name for name, kind in types.items() if kind == "date"]
    plain = [name for name, kind in types.items() if kind in ("number", "category") or name in left_out]
    times = times or [name for name in plain if _holds_periods(frame[name])]
    times = times or [name for name in plain if _is_named_as_time(name) and _holds_numbers(frame[name])]
    time = time or max(times, key=lambda name: frame[name].n_unique(), default=None)
    if time is None:
        check_not_wide(source, data)
        raise InputError("no column holds dates or step numbers", fix="name it with data.forecast.time=NAME")
    if has_id or time not in frame or frame[time].n_unique() >= MOSTLY_UNIQUE * len(frame):
        return {"time": time}
    others = [frame[name] for name in types if name != time]
    if ids := _find_ids(frame[time], [each for each in others if _may_be_id(each)]):
        return {"time": time, "id": ids}
    problem = f"the values of `{time}` repeat, and no columns tell the series apart"
    raise InputError(problem, fix="add such a column, and name it with data.forecast.id=NAME")


def _may_be_id(values: pl.Series) -> bool:
    is_measured = values.dtype.is_temporal() or (values.dtype.is_float() and (values % 1 != 0).any())
    return not (is_measured or values.dtype.is_nested() or values.has_nulls()) and values.n_unique() > 1


def _find_ids(times: pl.Series, candidates: list[pl.Series]) -> list[str]:
    """Find the columns that, together with the time, tell the rows apart. Returns none if no set of them does.

    Among the sets that make nearly the fewest series, the one with the fewest repeated rows wins, then the smallest.
    Labels come before numbers, which may describe a series as its size does, and earlier columns before later ones.
    """
    distinct = times.unique().sort()
    is_examined = times.is_in(distinct.gather_every(1 + len(distinct) // TIMES_EXAMINED).implode())
    smallest = {each.name for each in sorted(candidates, key=pl.Series.n_unique)[:MOST_CANDIDATES]}
    candidates = [each for each in candidates if each.name in smallest]
    columns = [
        each.filter(is_examined) for each in sorted(candidates, key=lambda each: each.dtype.is_float())
    ]
    times, found = times.filter(is_examined), []
    for count in range(1, MOST_IDS + 1):
        for ids in combinations(columns, count):
            if (unique := pl.DataFrame([*ids, times]).n_unique()) >= MOSTLY_UNIQUE * len(times):
                found.append((pl.DataFrame(ids).n_unique(), unique, {each.name for each in ids}))
    fewest = min((series for series, _, _ in found), default=0)
    near = [(unique, names) for series, unique, names in found if series <= NEARLY_AS_FEW * fewest]
    _, best = max(near, key=lambda each: each[0], default=(0, set()))
    return [each.name for each in candidates if each.name in best]


def _holds_periods(values: pl.Series) -> bool:
    """Whether a column of labels or numbers has times such as `2010Q1` or `202312`."""
    cells = values.drop_nulls().unique().cast(pl.String).str.strip_suffix(".0")
    is_written = not read_periods(cells, Date().first_year).has_nulls()
    return len(cells) > 1 and (is_written or find_digit_layout(cells, must_be_dates=False) is not None)


def _holds_numbers(values: pl.Series) -> bool:
    return values.cast(pl.String).cast(pl.Float64, strict=False).count() == values.count()


def _is_named_as_time(name: str) -> bool:
    return bool(TIME_NAME.search(name) or STEP_NAME.search(name))
