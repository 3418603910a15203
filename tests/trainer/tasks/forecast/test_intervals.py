"""Intervals that follow their series, and the backtest that measures them."""

import json
import re
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import stackfit as api
from trainer.data.tally import Tally

START, TRAINED, DAYS = date(2020, 1, 1), 500, 1300
OPTIONS = [
    "data.forecast={time:day,id:shop,horizon:4,history:28,known:[offer]}",
    "network.layers.head.loss=quantile",
    "train.max_steps=150",
    "train.accelerator=cpu",
]


def make_series(noise_later, seed=0):
    """A strong weekly wave, whose noise changes after training. The wave hides that change from the window's spread."""
    random, day = np.random.default_rng(seed), np.arange(DAYS)
    offer = day % 5 == 0
    noise = np.where(day < TRAINED, 1, noise_later) * random.normal(size=DAYS)
    units = 100 + 20 * np.sin(day * 2 * np.pi / 7) + 3 * offer + noise
    days = [START + timedelta(int(each)) for each in day]
    return pl.DataFrame({"shop": "a", "day": days, "offer": np.where(offer, "on", "off"), "units": units})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intervals")
    make_series(1)[:TRAINED].write_csv(folder / "train.csv")
    api.fit(folder / "train.csv", "units", overrides=OPTIONS, out=folder / "run")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return api.load(folder / "run")


def forecast_at(model, series, origin):
    return model.predict(series[:origin], future=series[origin : origin + 4])


@pytest.mark.parametrize("noise", [0.4, 2.5])
def test_coverage_holds_when_a_series_changes_and_would_not_with_fixed_intervals(folder, model, noise):
    later = make_series(noise)[TRAINED:]
    assert model.evaluate(later)["units"]["coverage"] == pytest.approx(0.8, abs=0.04)
    options = [*OPTIONS, "network.layers.head.loss={type:quantile,follow:0}"]
    fixed = api.fit(folder / "train.csv", "units", overrides=options).evaluate(later)["units"]
    assert abs(fixed["coverage"] - 0.8) > 0.1
    assert model.evaluate(later)["units"]["pinball"] < fixed["pinball"]


@hypothesis_settings(max_examples=8)
@given(st.integers(1, 150), st.integers(1, 99))
def test_a_scored_interval_is_that_of_predict_and_uses_nothing_after_its_origin(
    folder, model, horizons, seed
):
    series, origin = make_series(2.5), TRAINED + 4 * horizons
    changed = pl.concat([series[TRAINED:origin], make_series(30, seed)[origin : origin + 20]])
    split = model.read_labelled_split(changed, Tally())
    scored = model.scored_table(model.predictor(split), changed).filter(day_origin=series["day"][origin])
    expected = forecast_at(model, series, origin)
    assert_frame_equal(scored[expected.columns], expected, rel_tol=1e-5)


def test_forecasts_of_the_training_steps_adjust_no_interval(model):
    series, origin = make_series(1), 400
    calm = series.with_columns(pl.when(pl.int_range(DAYS) >= origin - 28).then("units").otherwise(0))
    assert_frame_equal(forecast_at(model, calm, origin), forecast_at(model, series, origin))
    later = series.with_columns(
        pl.when(pl.int_range(DAYS) >= 900 - 28).then("units").otherwise(pl.col("units") * 2)
    )
    assert not forecast_at(model, later, 900).equals(forecast_at(model, series, 900))


@pytest.mark.parametrize("suffix", ["onnx", pytest.param("pt2", marks=pytest.mark.slow)])
def test_an_export_follows_the_series_too(folder, model, stackfit, suffix):
    stackfit("export", folder / "run", "--out", f"model.{suffix}")
    series, origin, steps = make_series(2.5), 800, 28 + 30 * 4
    past, future = series[origin - steps : origin], series[origin : origin + 4]
    feed = {"units.past": past["units"].to_numpy()[None].astype(np.float32)}
    for part, rows in {"past": past, "future": future}.items():
        feed[f"day.{part}"] = rows["day"].dt.epoch("s").to_numpy()[None].astype(float)
        feed[f"offer.{part}"] = rows["offer"].to_numpy()[None]
    if suffix == "onnx":
        found = onnxruntime.InferenceSession("model.onnx").run(["units.quantiles"], feed)[0]
    else:
        files = {"stackfit.json": ""}
        program = torch.export.load("model.pt2", extra_files=files).module()
        about = json.loads(files["stackfit.json"])
        feed |= {name: np.vectorize(codes.get)(feed[name]) for name, codes in about["codes"].items()}
        found = program({name: torch.tensor(feed[name]) for name in about["inputs"]})[
            "units.quantiles"
        ].numpy()
    assert found[0] == pytest.approx(forecast_at(model, series, origin)[:, -3:].to_numpy(), rel=1e-5)


def test_the_backtest_shows_each_fold_beside_the_baseline_with_honest_coverage(stackfit, trials_in_process):
    series = make_series(3)[200:580]
    repeating = series.with_columns(shop=pl.lit("b"), units=pl.col("day").dt.weekday() * 100.0)
    pl.concat([series, repeating]).write_csv("sales.csv")
    options = [
        "data.forecast={time:day,id:shop,horizon:28}",
        "network.layers.head.loss={type:quantile,follow:0}",
    ]
    said = stackfit(
        "train",
        "-m",
        "data.train=sales.csv",
        "data.target=units",
        *options,
        "train.epochs=1",
        "sweep.folds=3",
        "--out",
        "sweep",
    )
    rows = re.findall(r"\n(\d): (\S+) to (\S+) +units +\S+ +\S+ +(\S+) .*\n +baseline +[\d.]+", said.out)
    firsts = [START + timedelta(496 + 28 * fold) for fold in range(3)]
    assert [row[:3] for row in rows] == [
        (str(fold), str(first), str(first + timedelta(27))) for fold, first in enumerate(firsts)
    ]
    fitted = json.loads(Path("sweep/trial_0/fold_1/metrics.json").read_text())["validation"]["units"]
    assert float(rows[1][3]) != pytest.approx(fitted["coverage"], abs=0.01), (
        "it is not fitted to its own rows"
    )
    assert said.says(rf"does not beat the baseline for `units` on fold 0, from {firsts[0]}")
    runs = [*Path("sweep/trial_0").glob("fold_*"), Path("sweep/refit_0")]
    assert {api.load(run).encoding.sampling["history"] for run in runs} == {190}
    page = Path("sweep/report.html").read_text()
    for title in (
        "Backtest: mae",
        "Backtest: coverage",
        "Bias of the total",
        "Series that lose to the baseline",
    ):
        assert title in page
