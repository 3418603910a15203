"""The Tweedie loss, for numbers and for forecasts of sparse sales."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_tweedie_deviance

import stackfit as api
from layers.tasks.tweedie.objective import compute_deviances

FORECAST = "data.forecast={time:day,id:item,horizon:7,season:7}"


@given(st.sampled_from([1, 1.2, 1.5, 1.9]), st.sampled_from([0, 0.01, 1, 7, 500]), st.floats(0.01, 100))
def test_the_deviance_is_scikit_learns(power, actual, mean):
    found = compute_deviances(
        torch.tensor([mean], dtype=float).log(), torch.tensor([actual], dtype=float), power
    )
    assert found.item() == pytest.approx(mean_tweedie_deviance([actual], [mean], power=power), abs=1e-9)


def make_sales(rates, days=200):
    units = np.random.default_rng(0).poisson(rates[:, None], (len(rates), days))
    items, day = np.indices(units.shape)
    return pl.DataFrame({"item": items.ravel(), "day": day.ravel(), "units": units.ravel()})


@pytest.mark.parametrize(("low", "high"), [(0.04, 0.15), (0.1, 1.2)])
def test_sparse_sales_get_it_and_add_up_to_their_true_mean(low, high):
    rates = np.geomspace(low, high, 120)
    sales = make_sales(rates)
    model = api.fit(sales, "units", overrides=[FORECAST, "train.max_steps=400", "train.accelerator=cpu"])
    assert model.config.network.layers[-1].loss.type == "tweedie"
    assert model.predict(sales)["units"].sum() == pytest.approx(7 * rates.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("change", "loss"),
    [
        (pl.col("units") + 20, None),
        (pl.when(pl.col("day") % 7 == 0).then(0).otherwise(pl.col("units") + 20), None),
        (pl.when(pl.col("day") % 24 < 14).then(0).otherwise(pl.col("units") + 20), None),
        (pl.when(pl.col("day") % 99 == 0).then(-1).otherwise("units"), "mse"),
    ],
    ids=["steady", "closed on Sundays", "nights", "returns"],
)
def test_other_zeros_keep_their_medians_and_returns_get_another_loss_for_means(stackfit, job, change, loss):
    make_sales(np.full(5, 0.3)).with_columns(units=change).write_csv("sales.csv")
    made = job(
        "data.train=sales.csv", "data.target=units", FORECAST, "network=auto", "data.stray_targets=keep"
    )
    assert made.config.network.layers[-1].loss.type == loss


def test_another_network_and_a_plain_number_are_pointed_to_it(stackfit):
    make_sales(np.full(5, 0.3)).with_columns(x=np.sin(np.arange(1000))).write_csv("sales.csv")
    for options in ([FORECAST, "network=cnn_forecast"], ["data.types={units:number}"]):
        checked = stackfit("check", "data.train=sales.csv", "data.target=units", *options)
        assert checked.says("is often 0.*try `network.layers.head.loss=tweedie`")


@pytest.mark.parametrize("options", [[FORECAST], ["data.types={units:number}"]])
def test_a_negative_target_is_refused_with_its_line(stackfit, options):
    sales = make_sales(np.full(2, 5.0))
    sales[10, "units"] = -2
    sales.write_csv("sales.csv")
    data = ["data.train=sales.csv", "data.target=units", "network.layers.head.loss=tweedie"]
    assert stackfit("check", *data, *options, status=2).says(
        "sales.csv:12: `units` is -2, and the loss `tweedie`"
    )
