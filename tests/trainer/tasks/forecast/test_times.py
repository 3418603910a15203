"""Frequencies, gaps, and times that lie on no grid."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from layers.errors import InputError
from trainer.dataset.loading import loader_for

COUNT = 60


def wave(count=COUNT):
    return np.sin(np.arange(count)) + np.arange(count) / 10


def next_times(job, frame):
    rows = next(loader_for(job.config.data).read_input_rows(frame, job.dataset.encoding))
    return rows.layout.keys[job.config.data.forecast.time].head(job.config.data.forecast.horizon).to_list()


@pytest.mark.parametrize(
    ("alias", "printed", "season"),
    [
        ("15min", "every 15 minutes", 1),
        ("h", "every hour", 24),
        ("D", "every day", 7),
        ("B", "every business day", 5),
        ("W-MON", "every week", 52),
        ("28D", "every 4 weeks", 13),
        ("MS", "every month", 12),
        ("ME", "every month, on the last day", 12),
        ("BME", "every month, on the last business day", 12),
        ("BMS", "every month, on the first business day", 12),
        ("QE", "every quarter, on the last day", 4),
        ("YS", "every year", 1),
    ],
)
def test_the_frequency_is_found_despite_gaps_and_continues_as_in_pandas(series_job, alias, printed, season):
    times = pd.date_range("1990-01-01", periods=COUNT + 3, freq=alias).to_pydatetime().tolist()
    frame = pl.DataFrame({"t": times[:COUNT], "y": wave()}).filter(~pl.int_range(COUNT).is_in([5, 6, 20]))
    job = series_job(frame.sample(fraction=1, shuffle=True, seed=0))
    assert f"Series: 1, {printed}." in job.dataset.summary
    assert job.dataset.encoding.sampling["season"] == season
    assert job.dataset.splits["train"].samples.count == COUNT
    assert next_times(job, frame) == times[COUNT:]


@pytest.mark.parametrize(
    ("cells", "following"),
    [
        ([f"{2000 + month // 12}-{month % 12 + 1:02}" for month in range(COUNT)], "2005-01"),
        (list(range(1950, 1950 + COUNT)), "2010"),
        ([round(step / 10, 1) for step in range(COUNT)], "6.0"),
        (list(range(0, 5 * COUNT, 5)), "300"),
    ],
)
def test_months_years_and_step_numbers_go_on(series_job, cells, following):
    job = series_job({"t": cells, "y": wave()})
    assert str(next_times(job, "series.csv")[0]) == following


@pytest.mark.parametrize("start", ["2024-03-29", "2024-10-25"])
@pytest.mark.parametrize(("alias", "printed"), [("h", "every hour"), ("D", "every day")])
@pytest.mark.parametrize("has_zone", [True, False])
def test_a_clock_change_is_no_fault(series_job, start, alias, printed, has_zone):
    times = pd.date_range(start, periods=100, freq=alias, tz="Europe/Berlin")
    cells = [each.isoformat() if has_zone else f"{each:%F %T}" for each in times]
    dataset = series_job({"t": cells, "y": wave(100)}).dataset
    assert f"{printed}." in dataset.summary
    repeats = len(set(cells)) < len(cells)
    assert any("clocks go back" in note for note in dataset.notes) == repeats


def test_the_season_of_step_numbers_comes_from_the_values(series_job):
    steps = np.arange(400)
    values = steps / 20 + 3 * np.sin(steps * 2 * np.pi / 24) + np.random.default_rng(0).normal(0, 0.5, 400)
    assert series_job({"t": steps, "y": values}).dataset.encoding.sampling["season"] == 24


def hours(*changes):
    times = [datetime(2024, 5, 1) + timedelta(hours=hour) for hour in range(COUNT)]
    for row, time in changes:
        times[row] = time
    return times


@pytest.mark.parametrize(
    ("times", "forecast", "message"),
    [
        (
            hours((9, datetime(2024, 5, 1, 8))),
            {},
            r"series.csv:11: `t` 2024-05-01 08:00:00 is also at .*series.csv:10",
        ),
        (
            hours((9, datetime(2024, 5, 1, 9, 17))),
            {},
            r"series.csv:11: `t` goes from .* 09:17:00, but otherwise every hour",
        ),
        (hours((9, datetime(2042, 5, 1))), {}, r"series.csv:11: .* steps are missing; the longest gap"),
        (np.cumsum(np.random.default_rng(0).uniform(1, 9, COUNT)), {}, r"series.csv:\d+: `t` goes from"),
        (hours((9, None)), {}, "series.csv:11: `t` is blank"),
        (hours(), {"horizon": 40}, "the longest series has 60 steps, and a horizon of 40 needs at least 82"),
        (["early", "late"] * 30, {}, "`t` holds no times"),
        (hours(), {"known": "y"}, "`y` is also a target"),
        (hours(), {"known": "price"}, "no column `price`"),
    ],
)
def test_what_cannot_be_forecast_is_refused_with_its_place(series_job, times, forecast, message):
    with pytest.raises(InputError, match=message):
        series_job({"t": times, "y": wave()}, **forecast)
