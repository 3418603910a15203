"""Forecasts by a published Chronos model."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from chronos import BaseChronosPipeline

import stackfit as api
from tests import published

STEPS, HORIZON = 50, 5
FORECAST = f"data.forecast={{time:step,id:shop,horizon:{HORIZON},known:[price]}}"


def make_shop(name, steps):
    random, step = np.random.default_rng(steps), np.arange(steps)
    columns = {
        name: random.normal(100, 10, steps).astype(np.float32) for name in ("price", "visitors", "units")
    }
    return pl.DataFrame({"shop": name, "step": step, **columns})


SHOPS = [make_shop("a", STEPS + HORIZON), make_shop("b", 30)]
HISTORY, PLAN = pl.concat(each[:-HORIZON] for each in SHOPS), pl.concat(each[-HORIZON:] for each in SHOPS)


def train(stackfit, *overrides, status=0):
    HISTORY.write_parquet("train.parquet")
    data = ["data.train=train.parquet", "data.target=units", FORECAST, "train.accelerator=cpu"]
    model = ["network=pretrained", "network.layers.head.model=model"]
    return stackfit("train", *data, *model, *overrides, "--out", "run", status=status)


@pytest.mark.parametrize("family", ["Chronos2", "Chronos3", "ChronosBolt"])
def test_it_gives_what_its_makers_pipeline_gives_and_its_checkpoint_stands_alone(stackfit, family):
    pipeline = BaseChronosPipeline.from_pretrained(published.forecast_model(Path("model"), family))
    said = train(stackfit, "network.layers.head.loss=quantile", "data.validation=0")
    assert said.says("needs no training")
    shutil.rmtree("model")
    found = api.load("run/best.ckpt").predict(HISTORY, future=PLAN)
    for shop, own in zip(SHOPS, found.partition_by("shop"), strict=True):
        units, price = (torch.tensor(shop[name].to_numpy()) for name in ("units", "price"))
        known = {
            "past_covariates": {"price": price[:-HORIZON]},
            "future_covariates": {"price": price[-HORIZON:]},
        }
        fed = units[:-HORIZON] if family == "ChronosBolt" else {"target": units[:-HORIZON], **known}
        expected = pipeline.predict_quantiles([fed], HORIZON, [0.1, 0.5, 0.9])[0][0].reshape(HORIZON, 3)
        assert own[:, -3:].to_numpy() == pytest.approx(expected.sort().values.numpy(), rel=1e-4)


def test_nothing_after_an_origin_reaches_its_scored_forecast(stackfit):
    published.forecast_model(Path("model"))
    train(stackfit, "data.target=[units,visitors]", "network.layers.head.loss=quantile")
    PLAN.write_parquet("test.parquet")
    stackfit("evaluate", "run", "--data", "test.parquet", "--predictions", "scored.parquet")
    expected = api.load("run").predict(HISTORY, future=PLAN.with_columns(units=0, visitors=0))
    scored = pl.read_parquet("scored.parquet")[expected.columns]
    assert scored[:, 2:].to_numpy() == pytest.approx(expected[:, 2:].to_numpy(), rel=1e-4)


def test_means_lie_between_the_outer_quantiles_and_differ_from_medians(stackfit):
    published.forecast_model(Path("model"))
    answers = {}
    for loss in ("mse", "quantile"):
        shutil.rmtree("run", ignore_errors=True)
        train(stackfit, f"network.layers.head.loss={loss}", "data.validation=0")
        answers[loss] = api.load("run").predict(HISTORY, future=PLAN)
    means, quantiles = answers["mse"]["units"], answers["quantile"]
    assert (means - quantiles["units"]).abs().min() > 0
    assert quantiles["units_q10"].mean() < means.mean() < quantiles["units_q90"].mean()


def test_what_it_cannot_give_or_must_not_read_is_refused(stackfit):
    folder = published.forecast_model(Path("model"))
    refusals = {"tweedie": "use `mae` for medians", "{type:quantile,levels:[0.01]}": "from 0.1 to 0.9"}
    for loss, message in refusals.items():
        assert train(stackfit, f"network.layers.head.loss={loss}", status=2).says(message)
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert train(stackfit, status=2).says("weights in other formats can run code")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"chronos_pipeline_class": "ChronosPipeline"}))
    shutil.rmtree("run", ignore_errors=True)
    assert train(stackfit, status=2).says("is no Chronos-Bolt, Chronos-2 or Chronos-3 model")


def test_few_windows_point_to_it(stackfit):
    HISTORY.write_csv("train.csv")
    assert stackfit("check", "data.train=train.csv", "data.target=units", FORECAST).says(
        "`network=pretrained` is likely"
    )
