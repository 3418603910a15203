"""Several id columns, one origin, plans, and an answer for every series that can have one."""

from datetime import date, timedelta
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import stackfit as api
from layers.errors import InputError
from trainer.serving.app import create_app
from trainer.serving.service import Service

START, DAYS, HORIZON = date(2024, 1, 1), 90, 4
KEYS = ["store", "item", "day"]
FORECAST = f"data.forecast={{time:day,id:[store,item],horizon:{HORIZON},known:[price,promo]}}"


def make_rows(store, item, days):
    days, random = np.array(days), np.random.default_rng([store, ord(item)])
    price = 5 + np.sin(days * 1.7)
    return pl.DataFrame(
        {
            "store": np.full(len(days), store),
            "item": item,
            "day": [START + timedelta(int(each)) for each in days],
            "price": price,
            "promo": pl.Series(np.where(days % 3, np.nan, days % 5), nan_to_null=True),
            "units": 50 * store - 4 * price + random.normal(size=len(days)),
        }
    )


def make_plan(*series, days=range(DAYS, DAYS + HORIZON)):
    return pl.concat(make_rows(*each, days) for each in series).drop("units")


LIVE = list(product((1, 2), "ab"))
HISTORY = pl.concat(
    [
        *(make_rows(*each, range(DAYS)) for each in LIVE),
        make_rows(1, "e", range(40)),  # ended
        make_rows(2, "l", range(DAYS - 2)),  # late
    ]
)


@pytest.fixture(scope="module")
def model():
    return api.fit(HISTORY, "units", overrides=[FORECAST, "train.max_steps=20", "train.accelerator=cpu"])


@pytest.fixture
def predict(model, stackfit):
    model.save("model.ckpt")
    HISTORY.write_csv("history.csv")

    def run(plan, status=0):
        plan.write_csv("plan.csv")
        return stackfit(
            "predict", "model.ckpt", "history.csv", "--future", "plan.csv", "--out", "out.csv", status=status
        )

    return run


def test_a_plan_gets_its_own_rows_in_its_own_order_and_blanks_where_there_is_no_answer(predict):
    plan = make_plan(*LIVE, (1, "e"), (2, "l"), (3, "n")).sample(fraction=0.9, shuffle=True, seed=0)
    said = predict(plan)
    found = pl.read_csv("out.csv", try_parse_dates=True)
    assert found.columns == [*KEYS, "units"]
    assert found[KEYS].equals(plan[KEYS])
    assert found["units"].is_null().equals(found["item"].is_in(["e", "n"]))
    assert said.says(
        r"no forecast for 2 series: 1 with no value .*`item` e\), and 1 with no history \(`store` 3"
    )


def test_the_command_python_and_the_server_agree(predict, model):
    plan = make_plan((2, "l"), (3, "n"), *LIVE)[::-1][1:]
    predict(plan)
    expected = pl.read_csv("out.csv", try_parse_dates=True)
    assert_frame_equal(model.predict(HISTORY, future=plan), expected)
    frame = plan.to_pandas().set_axis(range(100, 100 + len(plan)))
    assert model.predict(HISTORY, future=frame).index.equals(frame.index)

    def as_records(rows):
        return rows.with_columns(pl.col("day").cast(pl.String)).to_dicts()

    with TestClient(create_app(Service(model), 1 << 24)) as client:
        planned = client.post("/predict", json={"history": as_records(HISTORY), "future": as_records(plan)})
        inline = client.post("/predict", json=as_records(HISTORY) + as_records(plan))
        late = as_records(make_plan((1, "a"), days=[DAYS, DAYS + 9]))
        refused = client.post("/predict", json={"history": as_records(HISTORY), "future": late})
        lacking = client.post(
            "/predict", json={"history": as_records(HISTORY), "future": as_records(plan.drop("promo"))}
        )
    assert "has no column `promo`" in lacking.text
    served = [
        pl.DataFrame(each.json()).with_columns(pl.col("day").str.to_date()) for each in (planned, inline)
    ]
    assert_frame_equal(served[0], expected)
    assert_frame_equal(served[1], expected.sort(KEYS))
    assert refused.json()["detail"][0]["record"] == len(HISTORY) + 1


def test_without_a_plan_all_series_start_at_the_last_time_and_an_ended_one_is_left_out(caplog):
    history = HISTORY.drop("price", "promo")
    overrides = [FORECAST.replace(",known:[price,promo]", ""), "train.max_steps=2"]
    found = api.fit(history, "units", overrides=overrides).predict(history)
    assert (
        found.group_by("store", "item").agg(pl.min("day"))["day"].to_list() == [START + timedelta(DAYS)] * 5
    )
    assert "no forecast for 1 series" in caplog.text
    own = api.fit(history, "units", overrides=[*overrides, "data.forecast.cut=own"]).predict(history)
    assert own.filter(item="e")["day"].min() == START + timedelta(40)


def test_a_known_column_may_be_blank_only_where_training_saw_blanks(predict):
    plan = make_plan(*LIVE).with_columns(promo=None, price=pl.when(pl.int_range(pl.len()) != 5).then("price"))
    assert predict(plan).says(r"1 with no `price` at some steps to forecast \(`store` 1, `item` b\)")
    assert pl.read_csv("out.csv")["units"].is_null().arg_true().to_list() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (
            make_plan((1, "a"), days=range(DAYS, DAYS + 6)),
            r"plan.csv:6: `day` 2024-04-04 is 5 steps after the history, which ends at 2024-03-30.*horizon=6",
        ),
        (
            make_plan((1, "a"), days=[DAYS, DAYS - 1]),
            r"plan.csv:3: `day` 2024-03-30 is not after the history",
        ),
        (make_plan((1, "a"), (1, "a")), r"plan.csv:6: .* `item` a is also at .*plan.csv:2.*keep only one"),
        (make_plan((1, "a")).drop("price"), r"plan.csv has no column `price`.*a plan needs"),
        (make_plan((1, "a")).with_columns(price=None), r"`price` is needed over the horizon.*fill it in"),
        (make_plan((9, "z")), r"`store` 9, `item` z has no recent value"),
        (make_plan((1, "a")).clear(), r"plan.csv.*no rows"),
    ],
)
def test_a_bad_plan_is_refused_with_its_place_and_a_remedy(predict, plan, message):
    assert predict(plan, status=2).says(f"(?s){message}")
    assert not Path("out.csv").exists()


@hypothesis_settings(max_examples=10)
@given(st.lists(st.integers(0, 15), min_size=1, unique=True), st.floats(-1e6, 1e6))
def test_a_plan_gives_only_its_known_columns_and_no_other_series_matters(model, rows, units):
    whole = make_plan(*LIVE)
    series = whole[rows].select("store", "item").unique()
    plan = whole.join(series, ["store", "item"], maintain_order="left")
    later = HISTORY.vstack(
        make_rows(1, "a", [DAYS + 1]).with_columns(units=pl.lit(None, pl.Float64), price=-9.0)
    )
    found = model.predict(later, future=plan.with_columns(units=units, other=pl.lit("x")))
    assert_frame_equal(
        found, model.predict(HISTORY, future=whole).join(plan[KEYS], KEYS, maintain_order="left")
    )


def test_only_a_forecast_takes_a_plan():
    table = pl.DataFrame({"x": np.arange(40.0) % 7, "y": np.sin(np.arange(40))})
    with pytest.raises(InputError, match="makes no forecasts"):
        api.fit(table, "y", overrides=["train.max_steps=1"]).predict(table, future=table)


def test_scores_can_be_grouped_by_one_id_column(stackfit):
    HISTORY.write_csv("history.csv")
    stackfit(
        "train", "data.train=history.csv", "data.target=units", FORECAST, "train.max_steps=2", "--out", "run"
    )
    assert stackfit("evaluate", "run", "--by", "store", "--predictions", "scored.csv").says(
        r"\n2 \(9\) +units"
    )
    assert pl.read_csv("scored.csv").columns[:4] == ["store", "item", "day_origin", "day"]


def test_init_finds_the_id_columns_and_not_those_that_describe_a_series(stackfit):
    described = HISTORY.with_columns(size=pl.col("store") * 1000, holiday=pl.col("day").dt.day() == 1)
    described.write_csv("history.csv")
    assert "id: [store, item]" in stackfit("init", "history.csv", "--target", "units", "--horizon", 4).out


@pytest.mark.parametrize("name", ["2024-{:02}", "d_{}", "2024-01-{:02}"])
def test_a_column_for_each_period_is_told_how_to_reshape_it(stackfit, name):
    periods = {name.format(number): [1.0, 2.0] for number in range(1, 13)}
    pl.DataFrame({"item": ["a", "b"], **periods}).write_csv("wide.csv")
    train = ["train", "data.train=wide.csv", "data.target=units", "data.forecast={time:day,horizon:2}"]
    for command in (train, ["init", "wide.csv", "--target", "units", "--horizon", 2]):
        assert stackfit(*command, status=2).says(r"(?s)a column for each period.*melt\(\['item'\]")


@pytest.mark.parametrize("at_end", [False, True])
def test_any_day_of_a_month_in_a_plan_stands_for_that_month(at_end):
    firsts = pl.date_range(date(2020, 1, 1), date(2024, 3, 1), "1mo", eager=True)
    own, other = (firsts.dt.month_end(), firsts) if at_end else (firsts, firsts.dt.month_end())
    history = pl.DataFrame({"month": own[:-3], "y": np.sin(np.arange(48))})
    model = api.fit(history, "y", overrides=["data.forecast={time:month,horizon:3}", "train.max_steps=2"])
    found = model.predict(history, future=pl.DataFrame({"month": other[-3:]}))
    assert found["month"].to_list() == other[-3:].to_list()
    assert found["y"].equals(model.predict(history)["y"])


def test_ids_that_became_floats_still_match(model):
    plan = make_plan(*LIVE)
    found = model.predict(HISTORY, future=plan.cast({"store": pl.Float64}))
    assert_frame_equal(found, model.predict(HISTORY, future=plan).cast({"store": pl.Float64}))


def test_an_unused_column_of_a_plan_and_a_very_short_history_are_noted(caplog):
    model = api.fit(HISTORY, "units", overrides=[FORECAST.replace("price,", ""), "train.max_steps=2"])
    model.predict(HISTORY.vstack(make_rows(3, "n", [DAYS - 1])), future=make_plan((3, "n")))
    assert "the plan's `price` is not used" in caplog.text
    assert "1 series have under 4 values" in caplog.text
