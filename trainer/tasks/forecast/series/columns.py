"""Which columns of a table are the time and the id of its series, for `stackfit init --horizon`."""

import re

import polars as pl

from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.column_types import Date
from trainer.dataset.split_plans import TIME_NAME
from trainer.readers.sources import reader_for
from trainer.readers.tables.cells.periods import read_periods
from trainer.tasks.forecast.time.digit_dates import find_digit_layout

STEP_NAME = re.compile(r"(?i)(^|[\W_])(step|hour|index|ds)s?$")
MOSTLY_UNIQUE = 0.99
"""The share of rows whose id and time must be unique. A few repeats are left for the run to report by line."""


def find_series_columns(data: DataConfig, time: str | None, id_: str | None) -> dict[str, str]:
    """Guess `data.forecast.time` and `data.forecast.id`, where `time` and `id_` leave them open.

    The time column holds dates, periods, or numbers under a name such as `step`. The id is the column with the
    fewest values that makes the times unique.
    """
    if not data.target:
        raise InputError("nothing says what to forecast", fix="add --target NAME")
    data = data.clone(types=dict.fromkeys(data.target, "number") | data.types)
    source = data.sources()["train"]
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
        raise InputError("no column holds dates or step numbers", fix="name it with data.forecast.time=NAME")
    if id_ or time not in frame or frame[time].n_unique() >= MOSTLY_UNIQUE * len(frame):
        return {"time": time}
    others = sorted(
        types.keys() - {time}, key=lambda name: (frame[name].n_unique(), types[name] == "number", name)
    )
    for name in others:
        if pl.DataFrame([frame[name], frame[time]]).n_unique() >= MOSTLY_UNIQUE * len(frame):
            return {"time": time, "id": name}
    problem = f"the values of `{time}` repeat, and no one column tells the series apart"
    raise InputError(problem, fix="add such a column, and name it with data.forecast.id=NAME")


def _holds_periods(values: pl.Series) -> bool:
    """Whether a column of labels or numbers has times such as `2010Q1` or `202312`."""
    cells = values.drop_nulls().unique().cast(pl.String).str.strip_suffix(".0")
    is_written = not read_periods(cells, Date().first_year).has_nulls()
    return len(cells) > 1 and (is_written or find_digit_layout(cells, must_be_dates=False) is not None)


def _holds_numbers(values: pl.Series) -> bool:
    return values.cast(pl.String).cast(pl.Float64, strict=False).count() == values.count()


def _is_named_as_time(name: str) -> bool:
    return bool(TIME_NAME.search(name) or STEP_NAME.search(name))
