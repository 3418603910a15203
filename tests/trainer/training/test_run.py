from pathlib import Path

import polars as pl
import pytest
import torch

import stackfit as front_door


@pytest.fixture
def worsening(put, sample):
    """Overrides for validation rows with the labels swapped, so that the first epoch is the best."""
    put("swapped.csv", sample().with_columns(pl.col("label").replace({"yes": "no", "no": "yes"})))
    return "data.validation=swapped.csv", "optimizer.lr=0.03", "schedule=constant"


def test_everything_after_training_uses_the_best_epoch_and_says_so(fit, stackfit, worsening):
    run = fit(*worsening, "data.test=swapped.csv", "train.epochs=3")
    logged = run.history["validation.label.loss"].to_list()
    assert (run.metrics["best_epoch"], run.stored("best")["epoch"], run.stored("last")["epoch"]) == (1, 1, 3)
    assert "at epoch 1 of 3" in run.printed
    assert run.metrics["test"]["label"]["loss"] == pytest.approx(logged[0])
    assert stackfit("evaluate", run.folder, "--json").json["label"]["loss"] == pytest.approx(logged[0])
    assert stackfit("evaluate", run.folder / "last.ckpt", "--json").json["label"]["loss"] == pytest.approx(
        logged[2]
    )
    assert stackfit("evaluate", run.folder).says("epoch 1")
    assert stackfit("predict", run.folder, "train.csv", "--out", "p.csv").says("epoch 1")


def test_training_stops_when_patience_runs_out(fit, worsening):
    run = fit(*worsening, "train.epochs=9", "train.patience=2")
    assert run.history["epoch"].to_list() == [1, 2, 3]
    assert "Stopped early" in run.printed


def test_a_plateau_of_the_monitor_cuts_the_rate(fit, worsening):
    run = fit(*worsening[:2], "schedule=plateau", "schedule.patience=0", "train.epochs=3")
    assert run.history["lr"].to_list() == pytest.approx([0.03, 0.03, 0.015])


def test_the_monitor_picks_the_best_epoch(fit):
    run = fit("train.monitor=label.accuracy", "train.epochs=3", "optimizer.lr=0.03")
    assert run.metrics["best_epoch"] == run.history["validation.label.accuracy"].arg_max() + 1


def test_the_best_score_covers_every_validation_row(fit, put, sample):
    easy = sample(9000, seed=1).with_columns(
        label=pl.when(pl.int_range(9000) < 8500).then("label").otherwise(pl.lit("yes"))
    )
    put("held.csv", easy)
    run = fit("data.validation=held.csv")
    right = front_door.load(run.folder).predict(easy)["label"] == easy["label"]
    assert run.metrics["validation"]["label"]["accuracy"] == pytest.approx(right.mean())


def test_a_diverging_run_fails_with_a_remedy(stackfit, run_file, put, sample):
    put("train.csv", sample(targets=["price"]))
    outcome = stackfit("train", run_file, "data.target=price", "optimizer=sgd", "optimizer.lr=1e20", status=1)
    assert outcome.says("lower `optimizer.lr`")
    assert not list(Path().rglob("metrics.json"))


def test_the_stored_config_repeats_the_run(fit, stackfit):
    run = fit("optimizer=rmsprop", "schedule=one_cycle", "network.layers.hidden.units=5")
    stackfit("train", run.folder / "config.yaml", "--out", "again")
    again = torch.load("again/last.ckpt", weights_only=True)["weights"]
    torch.testing.assert_close(again, run.weights(), rtol=0, atol=0)
