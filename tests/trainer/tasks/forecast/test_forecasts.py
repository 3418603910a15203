import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import stackfit as api
from layers.errors import InputError
from trainer.data.rows import Split
from trainer.data.tally import Tally
from trainer.dataset.loading import loader_for
from trainer.dataset.sampler import sampler_for

CUT = date(2024, 1, 1) + timedelta(120)
UNKNOWN_AHEAD = ("units", "visitors", "area", "town")


@pytest.fixture(scope="module")
def whole(sales):
    return sales(141)


@pytest.fixture(scope="module")
def model(whole, settings):
    earlier, later = whole.filter(pl.col("date") < CUT), whole.filter(pl.col("date") >= CUT)
    return api.fit(earlier, target="units", test=later, overrides=settings)


def asking(frame, origin):
    """The rows up to a horizon from the origin, with the target blank from there on."""
    frame = frame.filter(pl.col("date") < origin + timedelta(7))
    return frame.with_columns(pl.when(pl.col("date") < origin).then("units"))


def test_each_column_has_its_role(model):
    roles = {each.name: list(each.treatments()) for each in model.encoding.inputs}
    assert roles == {
        "history": ["units"],
        "past": ["offer", "price", "visitors"],
        "future": ["offer", "price", "date"],
        "numbers": ["area"],
        "categories": ["town"],
    }


def test_scores_are_those_of_rolling_forecasts_fed_the_true_past(model, whole):
    origins = [CUT + timedelta(7 * week) for week in range(3)]
    scaled, naive, errors = [], [], []
    for origin in origins:
        for (shop,), own in model.predict(asking(whole, origin)).group_by("shop"):
            series = whole.filter(shop=shop)
            past, truth = (
                series.filter(pl.col("date") < origin)["units"].to_numpy(),
                series.join(own, "date")["units"],
            )
            errors += list(abs(own["units"] - truth))
            scaled += list(abs(own["units"] - truth) / np.abs(past[7:] - past[:-7]).mean())
            naive += list(abs(truth - past[-7:]))
    split = model.loader.read_labelled_split(whole.filter(pl.col("date") >= CUT), model.encoding, Tally())
    scores = model.evaluate()["units"]
    assert scores["mae"] == pytest.approx(np.mean(errors), rel=1e-4)
    assert scores["mase"] == pytest.approx(np.mean(scaled), rel=1e-4)
    assert scores["mae"] < 0.7 * np.mean(naive), "the offers are known, which seasonal naive cannot use"
    assert len(split) == 3, "without the training rows at hand, a file's first steps are its history"


@hypothesis_settings(max_examples=10)
@given(st.integers(3, 130), st.integers(0, 1000))
def test_nothing_after_the_origin_but_known_columns_reaches_a_forecast(model, whole, sales, day, seed):
    origin, other = date(2024, 1, 1) + timedelta(day), sales(141, seed=seed + 1).reverse()
    changed = whole.with_columns(
        pl.when(pl.col("date") < origin).then(name).otherwise(other[name]).alias(name)
        for name in UNKNOWN_AHEAD
    )
    assert model.predict(asking(changed, origin)).equals(model.predict(asking(whole, origin)))


def test_the_validation_steps_reach_no_weight_no_statistic_and_no_earlier_window(sales, settings):
    frame, first_held = sales(), date(2024, 1, 1) + timedelta(106)
    changed = frame.with_columns(
        pl.when(pl.col("date") < first_held).then(name).otherwise(frame[name].reverse()).alias(name)
        for name in UNKNOWN_AHEAD
    )
    one, other = (
        api.fit(each, target="units", overrides=[*settings, "train.epochs=1"]) for each in (frame, changed)
    )
    assert one.encoding.sampling.pop("digests") != other.encoding.sampling.pop("digests")
    assert one.encoding == other.encoding
    assert one.predict(asking(frame, first_held)).equals(other.predict(asking(changed, first_held)))
    assert one.evaluate() != other.evaluate()


def test_a_new_series_of_another_size_and_with_a_short_past_gets_real_dates(model, sales):
    new = sales(17, names=["new"]).with_columns(pl.col("units") * 1e6)
    forecast = model.predict(asking(new, date(2024, 1, 11)))
    assert forecast.columns == ["shop", "date", "units"]
    assert forecast["date"].to_list() == [date(2024, 1, day) for day in range(11, 18)]
    assert forecast["units"].to_numpy() == pytest.approx(new["units"][10:].to_numpy(), rel=0.5)


def test_missing_known_values_are_refused_with_their_times(model, whole):
    with pytest.raises(
        InputError, match=r"`offer` is needed .* `shop` a lacks it at 2024-05-21, .*, 2024-05-27"
    ):
        model.predict(whole)


def test_constant_empty_and_short_series_train_and_are_forecast(put, stackfit):
    steps = np.arange(80)
    series = {
        "wave": np.maximum(np.sin(steps), 0),
        "constant": np.full(80, 7.5),
        "zeros": np.where(steps > 30, 0, steps % 3),
        "gaps": np.where(steps % 5 == 0, np.nan, np.cos(steps) + 2),
        "short": np.array([1.0, 2, 1]),
    }
    frames = [
        pl.DataFrame({"id": name, "t": steps[: len(y)], "y": y.astype(float)}) for name, y in series.items()
    ]
    put("all.csv", pl.concat(frames).fill_nan(None))
    put("run.yaml", stackfit("init", "all.csv", "--target", "y", "--horizon", 4, "train.epochs=1").out)
    assert "time: t" in Path("run.yaml").read_text()
    stackfit("train", "run.yaml", "--out", "run")
    stackfit("predict", "run", "all.csv", "--out", "next.csv")
    forecast = pl.read_csv("next.csv")
    assert forecast["y"].is_finite().all()
    assert forecast["y"].min() >= 0
    assert forecast.filter(id="constant")["y"].to_list() == [7.5] * 4
    assert forecast.filter(id="short")["t"].to_list() == [3, 4, 5, 6]


def test_a_trend_is_continued_beyond_the_training_range():
    steps = np.arange(200.0)
    frame = pl.DataFrame({"t": steps, "y": 100 + 3 * steps + 10 * np.sin(steps)})
    overrides = ["data.forecast={time:t,horizon:10}", "train.epochs=8", "network.layers.hidden.units=256"]
    later = np.arange(200.0, 210)
    forecast = api.fit(frame, target="y", overrides=overrides).predict(frame)
    assert forecast["y"].to_numpy() == pytest.approx(100 + 3 * later + 10 * np.sin(later), abs=5)


@pytest.mark.parametrize("network", ["rnn_forecast", "cnn_forecast"])
def test_packaged_networks_give_intervals_for_two_targets_and_export(network, sales, settings, put, stackfit):
    frame = sales(127)
    put("sales.csv", frame.filter(pl.col("date") < CUT))
    put("ask.csv", asking(frame, CUT).with_columns(pl.when(pl.col("date") < CUT).then("visitors")))
    choices = [
        f"network={network}",
        "network.layers.head.loss=quantile",
        "data.forecast.history=42",
        "train.epochs=1",
    ]
    stackfit(
        "train", "data.train=sales.csv", "data.target=[units,visitors]", settings[0], *choices, "--out", "run"
    )
    stackfit("predict", "run", "ask.csv", "--out", "next.csv")
    forecast = pl.read_csv("next.csv")
    assert len(forecast) == 21
    assert (forecast["visitors_q10"] <= forecast["visitors"]).all()
    assert (forecast["units"] <= forecast["units_q90"]).all()
    assert 0.6 < json.loads(Path("run/metrics.json").read_text())["validation"]["units"]["coverage"] < 0.95
    assert "Error by step ahead" in Path("run/report.html").read_text()
    exported = stackfit("export", "run", "--out", "model.onnx" if network == "rnn_forecast" else "model.pt2")
    assert exported.says("units.past")


def test_folds_follow_each_other_and_never_train_on_a_later_step(series_job):
    columns, starts = {"t": np.arange(100), "y": np.sin(np.arange(100))}, []
    for fold in range(3):
        splits = series_job(columns, "data.split.folds=3", f"data.split.fold={fold}").dataset.splits
        assert splits["train"].rows.max() + 3 == splits["validation"].rows.min()
        starts.append(splits["validation"].rows.tolist())
    assert starts == [[73, 76, 79], [82, 85, 88], [91, 94, 97]]


def test_a_sweep_with_folds_ranks_forecasts(sales, settings, put, stackfit, trials_in_process):
    put("sales.csv", sales())
    grid = ["train.epochs=1", "data.forecast.history=7,14", "sweep.folds=2"]
    stackfit(
        "train", "-m", "data.train=sales.csv", "data.target=units", *settings[:2], *grid, "--out", "sweep"
    )
    assert len(pl.read_csv("sweep/trials.csv")) == 2


def test_stored_windows_equal_raw_ones_also_where_they_are_padded(sales, settings, put, job):
    put("sales.csv", sales(30).filter(pl.int_range(pl.len()) % 11 != 4))
    made = job("data.train=sales.csv", "data.target=units", *settings[:2])
    encoding, split = made.dataset.encoding, made.dataset.splits["train"]
    raw = encoding.encode(
        loader_for(made.config.data).read_training_rows(encoding)[0], Tally(), with_targets=True
    )
    stored = sampler_for(split).take(split.rows)
    assert np.isnan(stored.inputs["history"][0, 0]).all()
    for name, values in {**stored.inputs, **stored.targets}.items():
        np.testing.assert_array_equal(values, {**raw.inputs, **raw.targets}[name], name)


def test_a_forecast_near_zero_is_exported_though_its_rounding_is_that_of_the_history(put, stackfit):
    put("once.csv", pl.DataFrame({"t": range(400), "y": np.tile([1.0, -1.0, 3.0, -3.0], 100) * 1e3}))
    layers = "network.layers=[flatten,head]"
    settings = ("data.forecast={time:t,horizon:2,history:8}", "optimizer.lr=1e-7", "train.max_steps=1")
    stackfit("train", "data.train=once.csv", "data.target=y", layers, *settings, "--out", "run")
    model = api.load("run")
    (rows,) = model.read_inputs("once.csv")
    predictor = model.predictor(Split.whole(model.encoding.encode(rows, Tally(), with_targets=False)))
    scale = predictor.evaluators["y"].rounding_scale(np.full((1, 2), 1e-3), predictor.sampler.split.samples)
    assert scale.item() == 3e3
    stackfit("export", "run", "--out", "model.onnx")
