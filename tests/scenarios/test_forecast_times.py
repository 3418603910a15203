"""Forecast times are read, stepped and written back in the form, the zone and the calendar of their input."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stackfit as api
from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.data.column_types import Date
from trainer.dataset.loading import load_dataset, loader_for
from trainer.readers.tables.cells.dates import read_dates

BRIEFLY = ["train.epochs=1", "network.layers=[flatten,head]", "train.accelerator=cpu"]


def table(times, **columns):
    return pl.DataFrame({"t": times, "y": 100 + np.sin(np.arange(len(times))), **columns})


class Series:
    """Training data, loaded for a forecast of `y` over `t`."""

    def __init__(self, folder, frame, horizon=3, forecast=None, **data):
        self.path = str(folder / "train.csv")
        frame.write_csv(self.path)
        forecast = {"time": "t", "horizon": horizon} | (forecast or {})
        self.data = DataConfig.parse({"train": self.path, "target": "y", "forecast": forecast} | data)
        self.dataset = load_dataset(self.data)

    def rows(self, history=None):
        source = self.path if history is None else history
        return next(loader_for(self.data).read_input_rows(source, self.dataset.encoding))

    def next_times(self, history=None, series=0):
        horizon = self.data.forecast.horizon
        return self.rows(history).layout.keys["t"].slice(series * horizon, horizon).to_list()


def quarter(layout):
    return lambda time: time.strftime(layout).replace("#", str(time.quarter))


@pytest.mark.parametrize(
    ("frequency", "spell", "printed"),
    [
        *(
            ("MS", layout, "every month")
            for layout in (
                *("%Y%m", "%Y.%m", "%Y.%-m", "%Y-%m", "%Y/%m", "%m/%Y", "%m.%Y", "%YM%m", "%y%m%d", "%d%m%Y"),
                *("%b %Y", "%B %Y", "%Y %b", "%b-%y", "%y-%b", "%b%Y", "%b '%y", "%Y年%-m月", "%Y%m%d"),
            )
        ),
        ("MS", lambda time: time.strftime("%b-%y").upper(), "every month"),
        ("ME", "%d/%m/%Y", "every month, on the last day"),
        *(
            ("QS", quarter(layout), "every quarter")
            for layout in ("%YQ#", "%Y-Q#", "%Y Q#", "Q# %Y", "#Q%y", "%Yq#", "%Y#", "%Y.#")
        ),
        *(("W-MON", layout, "every week") for layout in ("%G-W%V", "%GW%V", "%G%V", "%G-%V", "%G-W%V-%u")),
        *(
            ("D", layout, "every day")
            for layout in ("%Y%m%d", "%y%m%d", "%Y%j", "%d.%m.%y", "%-m/%-d/%Y", "%a, %d %b %Y", "%B %-d, %Y")
        ),
        ("D", lambda time: str(time.value // 10**9), "every day"),
        ("h", lambda time: str(time.value // 10**6), "every hour"),
        *(
            ("h", layout, "every hour")
            for layout in (
                "%Y%m%d%H",
                "%Y%m%d%H%M",
                "%FT%T",
                "%FT%TZ",
                "%F %R",
                "%m/%d/%Y %-I:%M %p",
                "%F %T.%f",
            )
        ),
    ],
)
def test_times_cross_the_end_of_a_year_in_their_own_form(tmp_path, frequency, spell, printed):
    last = "2020-12-31 22:00" if frequency == "h" else "2020-12-30"
    known = pd.date_range(end=last, periods=60, freq=frequency)
    times = pd.date_range(known[0], periods=63, freq=frequency)
    cells = [time.strftime(spell) if isinstance(spell, str) else spell(time) for time in times]
    series = Series(tmp_path, table(cells[:60]))
    assert f"1, {printed}." in series.dataset.summary
    assert series.dataset.notes == []
    assert series.next_times() == cells[60:]
    assert series.next_times(table(cells[58:60])) == cells[60:]


@settings(max_examples=25)
@given(
    st.dates(date(1975, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y%m%d", "%d/%m/%Y", "%-d.%-m.%y", "%m-%d-%Y", "%d %b %y", "%Y/%-m/%-d"]),
)
def test_days_go_on_from_any_date(tmp_path_factory, start, layout):
    cells = [(start + timedelta(day)).strftime(layout) for day in range(80)]
    is_day_first = "d" in layout[:3]
    series = Series(
        tmp_path_factory.mktemp("days"), table(cells[:70]), 10, format={"day_first": is_day_first}
    )
    assert series.next_times() == cells[70:]


def test_a_frame_gets_its_own_dtype_back(tmp_path):
    months = [100 * year + month for year in range(2019, 2024) for month in range(1, 13)]
    series = Series(tmp_path, table(months))
    assert series.next_times(table(months)) == [202401, 202402, 202403]
    assert series.next_times(table([2023.09, 2023.1, 2023.11])) == [2023.12, 2024.01, 2024.02]
    assert series.next_times(table([date(2023, 11, 1), date(2023, 12, 1)]))[0] == date(2024, 1, 1)
    assert series.next_times(table(["Nov 2023", "Dec 2023"]))[0] == "Jan 2024"


def test_numbers_that_are_no_dates_stay_step_numbers(tmp_path):
    assert Series(tmp_path, table(range(190001, 190058))).next_times() == [190058, 190059, 190060]
    months = [100 * year + month for year in range(2019, 2024) for month in range(1, 13)]
    with pytest.raises(InputError, match=r"(?s):61: `202399` .* is not a date.*`number` in `data.types`"):
        Series(tmp_path, table([*months[:-1], 202399]))
    assert Series(tmp_path, table(months), types={"t": "number"}).next_times() == [202313, 202314, 202315]


def test_a_thirteenth_month_for_the_years_total_is_no_week(tmp_path):
    with pytest.raises(InputError, match=r"(?s):14: `201913` .* is not a date.*totals"):
        Series(tmp_path, table([100 * year + month for year in range(2019, 2024) for month in range(1, 14)]))
    assert Series(tmp_path, table(range(202301, 202314)), horizon=1).next_times() == ["202314"]


def test_days_without_a_year_are_not_taken_for_months(tmp_path):
    with pytest.raises(InputError, match="`Jan-01` in column `t` may be a month, or a day without its year"):
        Series(tmp_path, table(pd.date_range("2024-01-01", periods=90).strftime("%b-%d").tolist()))


def test_a_month_in_any_table_has_its_own_year():
    cells = pl.Series(["Jan 2024", "1987 Jan", "2010Q2", "2021-W01", "Jan 20 2024"])
    assert read_dates(cells, Date())[True].dt.date().to_list() == [
        *(date(2024, 1, 1), date(1987, 1, 1), date(2010, 4, 1), date(2021, 1, 4), date(2024, 1, 20))
    ]


@pytest.mark.parametrize(
    ("zone", "last"),
    [
        ("Europe/Berlin", "2024-03-30"),
        ("Europe/Berlin", "2024-10-26"),
        ("America/New_York", "2024-11-02"),
        ("Australia/Sydney", "2024-04-06"),
        ("Asia/Kolkata", "2024-06-30"),
    ],
)
@pytest.mark.parametrize(("frequency", "count"), [("D", 300), ("h", 6000)])
def test_local_times_go_on_across_a_change_of_the_clocks(tmp_path, zone, last, frequency, count):
    known = pd.date_range(end=last, periods=count, freq=frequency, tz=zone)
    times = pd.date_range(known[0], periods=count + 30, freq=frequency, tz=zone)
    cells = [time.isoformat() for time in times]
    series = Series(tmp_path, table(cells[:count]), 30)
    assert series.dataset.notes == []
    assert series.next_times(table(cells[count - 3 : count])) == cells[count:]
    local = series.rows().column("t.future")[0].to_list()
    assert local == times[count:].tz_localize(None).to_list()

    in_utc = table([time.isoformat() for time in times[count - 3 : count].tz_convert("UTC")])
    assert series.rows(in_utc).column("t.future")[0].to_list() == local
    assert series.next_times(in_utc) == [time.isoformat() for time in times[count:].tz_convert("UTC")]


def test_each_series_keeps_its_own_zone_and_its_way_of_naming_it(tmp_path):
    zones = {"berlin": ("Europe/Berlin", "%F %R %Z"), "tokyo": ("Asia/Tokyo", "%F %R%z")}
    cells = {
        name: pd.date_range("2023-06-01", "2024-04-02", tz=zone).strftime(layout).tolist()
        for name, (zone, layout) in zones.items()
    }
    frame = pl.concat(table(own[:-3], s=name) for name, own in cells.items())
    series = Series(tmp_path, frame, forecast={"id": "s"})
    assert [series.next_times(series=index) for index in (0, 1)] == [own[-3:] for own in cells.values()]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+05:30"])
def test_a_frame_or_a_parquet_file_keeps_its_zone(stackfit, zone):
    times = pd.date_range(end="2024-04-02", periods=63, tz=zone)
    frame = pd.DataFrame({"t": times[:60], "y": np.arange(60.0) % 7})
    model = api.fit(frame, "y", overrides=[*BRIEFLY, "data.forecast={time:t,horizon:3}"])
    assert [pd.Timestamp(each).isoformat() for each in model.predict(frame)["t"]] == [
        time.isoformat() for time in times[60:]
    ]
    if zone == "Europe/Berlin":
        model.save("model.ckpt")
        days = [time.to_pydatetime().astimezone(ZoneInfo(zone)) for time in times[:60]]
        table(days).write_parquet("days.parquet")
        stackfit("predict", "model.ckpt", "days.parquet", "--out", "next.csv")
        assert pl.read_csv("next.csv")["t"].to_list() == list(map(str, times[60:]))


@pytest.mark.parametrize(
    ("frequency", "is_open", "printed", "season"),
    [
        ("h", lambda t: (t.hour >= 9) & (t.hour <= 17), "every hour from 09:00 to 17:00", 9),
        (
            "30min",
            lambda t: (t.hour >= 10) & (t.hour < 16) & (t.weekday < 5),
            "every 30 minutes from 10:00 to 15:30 on Mon, Tue, Wed, Thu, Fri",
            12,
        ),
        (
            "h",
            lambda t: (t.hour >= 9) & (t.hour <= np.where(t.weekday == 5, 12, 17)) & (t.weekday < 6),
            "every hour from 09:00 to 17:00 on Mon, Tue, Wed, Thu, Fri, Sat, 49 times a week",
            49,
        ),
        ("h", lambda t: t.hour.isin([8, 13, 19]), "every hour from 08:00 to 19:00, 21 times a week", 3),
        ("D", lambda t: t.weekday != 6, "every day on Mon, Tue, Wed, Thu, Fri, Sat", 6),
        ("D", lambda t: ~t.weekday.isin([4, 5]), "every day on Mon, Tue, Wed, Thu, Sun", 5),
        ("D", lambda t: t.weekday.isin([0, 2, 4]), "every day on Mon, Wed, Fri", 3),
    ],
)
@pytest.mark.parametrize("zone", [None, "Europe/London"])
def test_hours_and_weekdays_that_never_occur_are_skipped(tmp_path, frequency, is_open, printed, season, zone):
    times = pd.date_range("2024-01-01", "2024-05-01", freq=frequency, tz=zone)
    cells = [time.isoformat() for time in times[is_open(times)]]
    series = Series(tmp_path, table(np.delete(cells[:-12], [7, 20]).tolist()), 12)
    assert f"1, {printed}." in series.dataset.summary
    assert series.dataset.encoding.sampling["season"] == season
    assert series.dataset.splits["train"].samples.count == len(cells) - 12
    assert series.next_times() == cells[-12:]


def test_steps_that_are_missing_at_random_close_no_slot(tmp_path):
    times = pd.date_range("2024-01-01", periods=24 * 21, freq="h")
    is_kept = np.random.default_rng(0).random(len(times)) > 0.3
    assert "1, every hour." in Series(tmp_path, table(times[is_kept].to_numpy())).dataset.summary


def test_a_rare_row_at_a_closed_time_is_left_out(tmp_path):
    days = pd.bdate_range("2024-01-01", periods=60).date.tolist()
    rows = Series(tmp_path, table(days)).rows(table([*days, date(2024, 3, 23)]))
    assert rows.layout.keys["t"].to_list() == [date(2024, 3, day) for day in (25, 26, 27)]
    assert "1 row left out, such as 2024-03-23" in rows.notes[0]


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        ("D", "W", "go every week, but the model goes every day"),
        ("D", "MS", "go every month, but the model goes every day"),
        ("D", "h", "go every hour, but the model goes every day"),
        ("h", "D", "go every day, but the model goes every hour"),
        ("W", "MS", "go every month, but the model goes every week"),
        ("MS", "QS", "go every quarter, but the model goes every month"),
        ("MS", "W", "go every week, but the model goes every month"),
        ("B", "D", "go every day, but the model goes every business day"),
        ("B", "W-FRI", "go every week, but the model goes every business day"),
    ],
)
def test_a_history_of_another_frequency_is_refused(tmp_path, trained, given, message):
    training, history = (
        table(pd.date_range("2020-01-01", periods=40, freq=f).to_numpy()) for f in (trained, given)
    )
    with pytest.raises(InputError, match=message):
        Series(tmp_path, training).rows(history)


def test_one_series_of_another_frequency_is_refused_among_others(tmp_path):
    daily, weekly = (table(pd.date_range("2020-01-01", periods=40, freq=f).to_numpy(), s=f) for f in "DW")
    with pytest.raises(InputError, match="`s` W goes every week, but the model goes every day"):
        Series(tmp_path, daily, forecast={"id": "s"}).rows(pl.concat([daily, weekly]))


@pytest.mark.parametrize("last", ["9999-12-31", "9999-12-29T23:00:00-05:00"])
def test_a_forecast_past_the_year_9999_is_refused(tmp_path, last):
    series = Series(tmp_path, table(pd.date_range("2024-01-01", periods=40).date.tolist()))
    with pytest.raises(InputError, match=r"frame:1: `t` .* would leave the years 1 to 9999"):
        series.rows(table([last]))


def test_a_step_number_too_large_to_go_on_is_refused(tmp_path):
    with pytest.raises(InputError, match="too large for the next step"):
        Series(tmp_path, table(range(40))).rows(table([1e300]))


def test_the_order_of_day_and_month_in_training_holds_for_every_series(tmp_path):
    days = pd.date_range("2023-01-01", periods=60).strftime("%d/%m/%Y").tolist()
    series = Series(tmp_path, table(days, s="a"), forecast={"id": "s"})
    assert series.next_times(table(["03/10/2023"], s="a"))[0] == "04/10/2023"
    with pytest.raises(InputError, match=r"frame:2: `10/25/2023` .* day first"):
        series.rows(table(["03/10/2023", "10/25/2023"], s=["a", "b"]))


def test_the_rows_of_a_repeated_hour_count_in_any_order(tmp_path):
    hours = pd.date_range("2024-10-24", "2024-10-27 05:00", freq="h", tz="Europe/Berlin").strftime("%F %T")
    frame = table(hours.tolist())
    series = Series(tmp_path, frame)
    assert series.rows(frame).table.frame.equals(series.rows(frame.reverse()).table.frame)
    assert series.rows(frame).column("y.past")[0][-4] == pytest.approx(frame["y"][-5:-3].mean())


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_unix_times_are_dates_to_a_model_that_learnt_dates(per_second):
    seconds = int(datetime(2023, 10, 3, tzinfo=UTC).timestamp())
    assert read_dates(pl.Series([str(seconds * per_second)]), Date())[True].to_list() == [
        datetime(2023, 10, 3)
    ]


def test_a_record_may_give_its_date_as_a_unix_time():
    days = pd.date_range("2023-01-01", periods=60).strftime("%d/%m/%Y").tolist()
    model = api.fit(table(days), "y", overrides=["train.epochs=1", "train.accelerator=cpu"])
    assert model.predict({"t": 1696291200000}) == model.predict({"t": "03/10/2023"})
    with pytest.raises(InputError, match="`2023100312` in column `t` is not a date"):
        model.predict({"t": 2023100312})


def test_a_wrong_time_column_is_the_only_mistake(stackfit):
    table([f"shop {index}" for index in range(40)]).write_csv("shops.csv")
    run = {"data": {"train": "shops.csv", "target": "y", "forecast": {"time": "t", "horizon": 3}}}
    Path("run.yaml").write_text(json.dumps(run))
    refusal = stackfit("check", "run.yaml", status=2)
    assert refusal.says("`t` holds no times")
    assert refusal.err.count("fix:") == 1


@pytest.mark.parametrize("layout", ["%YQ#", "%Y %b", "%Y%m"])
def test_init_finds_periods_as_the_time(stackfit, layout):
    cells = list(map(quarter(layout), pd.date_range("2010-01-01", periods=40, freq="QS")))
    pl.concat(table(cells, shop=name) for name in "ab").rename({"t": "period"}).write_csv("shops.csv")
    written = stackfit("init", "shops.csv", "--target", "y", "--horizon", 4)
    assert written.says("time: period")
    assert written.says("id: shop")
