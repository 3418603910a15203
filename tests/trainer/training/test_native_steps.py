"""Whole native steps train as autograd does, whatever the task and the settings."""

import signal

import numpy as np
import polars as pl
import pytest
import torch

from trainer.training import engine_choice

ENSEMBLE = (
    "{type:ensemble,members:2,layers:[{type:dense,units:6},batch_norm,silu,{type:dropout,rate:0.2},head]}"
)
FORECAST = ["data.forecast={time:step,horizon:3}", "data.ignore=[label,tags]", "data.target=price"]
CASES = {
    "classes": ["network.layers.head.loss={class_weights:balanced,label_smoothing:0.1}", "data.weight=w"],
    "balanced draws": ["train.balance=true", f"network.layers=[{ENSEMBLE}]", "data.weight=w"],
    "several targets": [
        "data.target=[label,price,tags]",
        f"network.layers=[{ENSEMBLE}]",
        "train.clip_norm=0.1",
    ],
    "huber": ["data.target=price", "network.layers.head.loss={type:huber,delta:0.3}", "train.accumulate=2"],
    "quantiles": [
        "data.target=price",
        "network.layers.head.loss=quantile",
        "network.layers.head.transform=log",
    ],
    "vector": ["data.combine={point:[x,price]}", "data.target=point", "data.scaling=standard"],
    "reconstruction": ["data.target=[]", "data.reconstruct=true", "network=auto"],
    "forecast": [*FORECAST, "network=auto", "train.max_steps=12"],
    "tweedie": [
        "data.target=price",
        f"network.layers=[{ENSEMBLE.replace('head', '{type:head,loss:tweedie}')}]",
    ],
    "poisson": ["data.target=price", "network.layers.head.loss={type:tweedie,power:1}"],
    "forecast tweedie": [*FORECAST, "network=auto", "network.layers.head.loss=tweedie", "train.max_steps=12"],
    "forecast with known columns": [
        *FORECAST,
        "data.target=[price,z]",
        "data.forecast.known=[x]",
        "network=auto",
        "network.layers.head.loss=quantile",
        "train.max_steps=12",
    ],
    "forecast quantiles": [
        *FORECAST,
        "network.layers=[flatten,{type:head,loss:quantile}]",
        "train.max_steps=12",
    ],
}


@pytest.fixture(autouse=True)
def table(run_file, put, sample):
    frame, row = sample(81, targets=("label", "price")), np.arange(81)
    z = pl.Series(np.where(row % 9 == 0, np.nan, frame["z"]), nan_to_null=True)
    put("train.csv", frame.with_columns(z=z, w=row % 3, step=row, tags=np.array(["a|b", "a", "b"])[row % 3]))
    run_file.write_text(run_file.read_text().replace("accelerator: cpu", "accelerator: cpu, patience: null"))


@pytest.mark.parametrize("case", CASES)
def test_native_steps_train_as_tuned_ones(fit, case):
    native, tuned = (fit(*CASES[case], "optimizer=sgd", f"engine={name}") for name in ("native", "tuned"))
    assert "tuned" not in native.printed
    assert native.history["train_loss"].to_list() == pytest.approx(
        tuned.history["train_loss"].to_list(), rel=1e-4
    )
    torch.testing.assert_close(native.weights(), tuned.weights(), atol=2e-5, rtol=1e-3)


def test_callbacks_and_resuming_change_no_bit(fit, stackfit, signal_at, run_file):
    settings = [f"network.layers=[{ENSEMBLE}]", "engine=native"]
    whole = fit(*settings).weights()
    watched = fit(*settings, "callbacks.timer._target_=pytorch_lightning.callbacks.Timer").weights()
    signal_at(7)
    stackfit("train", run_file, *settings, "--out", "stopped", status=128 + signal.SIGTERM)
    stackfit("resume", "stopped")
    resumed = torch.load("stopped/last.ckpt", weights_only=True)["weights"]
    torch.testing.assert_close([watched, resumed], [whole, whole], atol=0, rtol=0)


def test_two_processes_train_as_one(fit):
    alone, shared = (
        fit("engine=native", "optimizer=sgd", f"train.devices={count}").weights() for count in (1, 2)
    )
    torch.testing.assert_close(shared, alone, atol=1e-5, rtol=1e-4)


def test_divergence_names_the_layer(stackfit, run_file):
    settings = ["data.target=price", "network.layers=[{type:dense,name:wide,units:4},head]", "optimizer=sgd"]
    assert stackfit("train", run_file, *settings, "optimizer.lr=1e12", "engine=native", status=1).says(
        "diverged.*(wide|head)"
    )


def test_the_layer_that_declines_is_named(fit):
    run = fit("network.layers=[{type:dense,units:4},layer_norm,head]", "engine=native")
    assert "whole steps run on tuned, since native declines layer_norm (layer_norm)" in " ".join(
        run.printed.split()
    )


def test_auto_goes_by_the_number_of_steps(fit, monkeypatch):
    monkeypatch.setattr(engine_choice, "LEAST_STEPS", 12)
    assert "native" not in fit("train.epochs=2").printed
    assert "native" in fit("train.epochs=3").printed


def test_verify_covers_the_whole_step(stackfit, run_file):
    assert stackfit("verify", run_file, f"network.layers=[{ENSEMBLE}]", "engine=native").says(
        "whole step +native +ok"
    )
