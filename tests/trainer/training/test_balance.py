"""`train.balance`."""

from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch

import stackfit as front_door
from trainer.training.datamodule import DataModule

BALANCE = "train.balance=true"
LOGISTIC = ("network.layers=[head]", "train.epochs=6", "train.batch_size=100", "optimizer.lr=0.05")
LOGISTIC += ("data.validation=0", "optimizer.weight_decay=0")
GRID = pl.DataFrame({"x": np.linspace(0, 3, 61)})
BALANCED_ODDS = np.exp(2 * GRID["x"].to_numpy() - 2)
"""Those of two unit normal distributions, at 0 and at 2."""


def make_rare_rows(rows=4000):
    is_rare = np.arange(rows) % 20 == 0
    x = np.random.default_rng(0).normal(2 * is_rare)
    return pl.DataFrame({"x": x, "label": np.where(is_rare, "yes", "no")})


@pytest.fixture
def rare(run_file, put):
    put("train.csv", rows := make_rare_rows())
    return rows


def draw(job, epoch=0):
    data = DataModule(job)
    data.epoch = epoch
    steps = data.steps()
    assert len(steps) == job.steps_per_epoch
    return np.concatenate(steps)


def test_an_epoch_keeps_its_size_and_draws_each_class_and_its_rows_evenly(job, put, sample):
    put("train.csv", sample(200, targets=["grade"]))
    balanced = job(BALANCE, "data.target=grade")
    split, rows = balanced.dataset.splits["train"], draw(balanced)
    classes, counts = split.samples.targets["grade"], np.bincount(rows, minlength=200)
    assert np.bincount(classes[rows]).tolist() == [60, 60, 60]
    assert set(rows) <= set(split.rows)
    for code in range(3):
        assert np.ptp(counts[split.rows[classes[split.rows] == code]]) <= 1
    assert np.array_equal(rows, draw(balanced))
    assert set(rows) != set(draw(balanced, epoch=1))
    assert set(rows) != set(draw(job(BALANCE, "data.target=grade", "train.seed=1")))


def test_with_row_weights_each_class_gets_the_same_weight(job, put, rare):
    weights = np.where(rare["label"] == "yes", 3.0, np.arange(4000) % 2)
    put("train.csv", rare.with_columns(w=weights))
    rows = draw(job(BALANCE, "data.weight=w"))
    assert weights[rows].min() > 0
    assert weights[rows][weights[rows] == 3].sum() == pytest.approx(weights[rows].sum() / 2, abs=3)


@pytest.mark.parametrize(
    ("more", "prior_odds", "answer_weight"),
    [
        ([], 1 / 19, 1),
        (["engine=native"], 1 / 19, 1),
        (["network.layers.head.loss={_target_:torch.nn.CrossEntropyLoss}"], 1 / 19, 1),
        (["network.layers.head.loss={class_weights:{no:3}}"], 1 / 19, 1 / 3),
        (["network.layers.head.calibrate=false"], 1, 1),
        (["data.weight=w"], 4 / 19, 1),
    ],
)
def test_probabilities_stay_calibrated_and_answers_favour_the_rare_class(
    fit, put, rare, more, prior_odds, answer_weight
):
    if "data.weight=w" in more:
        put("train.csv", rare.with_columns(w=np.where(rare["label"] == "yes", 4.0, 1.0)))
    predicted = front_door.load(fit(BALANCE, *LOGISTIC, *more).folder).predict(GRID)
    odds = prior_odds * BALANCED_ODDS
    assert predicted["label_p_yes"].to_numpy() == pytest.approx(odds / (1 + odds), abs=0.06)
    first_yes = GRID["x"].filter(predicted["label"] == "yes").min()
    assert first_yes == pytest.approx(1 - np.log(answer_weight) / 2, abs=0.15)


@pytest.mark.parametrize("head", ["calibrate=true", "calibrate=false", "threshold=0.3"])
def test_exports_and_the_stated_threshold_agree_with_predict(fit, stackfit, rare, head):
    run = fit(BALANCE, *LOGISTIC, f"network.layers.head.{head}")
    model = front_door.load(run.folder)
    predicted = model.predict(GRID)
    wanted = {"calibrate=true": 0.05, "calibrate=false": 0.5, "threshold=0.3": 0.3}[head]
    assert model.threshold == pytest.approx(wanted)
    assert ((predicted["label_p_yes"] >= wanted) == (predicted["label"] == "yes")).all()
    stackfit("export", run.folder, "--out", "model.onnx")
    stackfit("export", run.folder, "--out", "model.pt2")
    x = GRID["x"].to_numpy().astype(np.float32)
    probabilities, labels = onnxruntime.InferenceSession("model.onnx").run(None, {"x": x})
    assert probabilities[:, 1] == pytest.approx(predicted["label_p_yes"].to_numpy(), abs=1e-5)
    assert labels.tolist() == predicted["label"].to_list()
    _, codes = torch.export.load("model.pt2").module()({"x": torch.from_numpy(x)}).values()
    assert codes.tolist() == (predicted["label"] == "yes").to_list()


def test_validation_rows_are_scored_as_they_come(fit, rare):
    plain, balanced = (fit(*LOGISTIC, "data.validation=0.2", *more).metrics for more in ([], [BALANCE]))
    scores = balanced["validation"]["label"]
    assert scores["loss"] == pytest.approx(scores["log_loss"])
    assert scores["loss"] == pytest.approx(plain["validation"]["label"]["loss"], abs=0.01)
    assert scores["balanced_accuracy"] > plain["validation"]["label"]["balanced_accuracy"] + 0.1


def test_models_are_averaged_only_if_they_answer_alike(fit, stackfit):
    plain, balanced = fit().folder, fit(BALANCE).folder
    weighted = fit("network.layers.head.loss={class_weights:balanced}").folder
    stackfit("predict", balanced, weighted, "train.csv", "--out", "alike.csv")
    assert stackfit("predict", balanced, plain, "train.csv", "--out", "no.csv", status=2).says(
        "train.balance"
    )
    stackfit("predict", balanced, plain, "train.csv", "--threshold", "0.2", "--out", "settled.csv")


@pytest.mark.parametrize(
    "more", [[], ["train.profiler=simple", "data.types={region:tokens}", "network=auto"]]
)
def test_resuming_is_exact(stackfit, run_file, signal_at, same_run, more):
    stackfit("train", run_file, BALANCE, *more, "--out", "whole")
    signal_at(7)
    stackfit("train", run_file, BALANCE, *more, "--out", "broken", status=143)
    stackfit("resume", "broken")
    same_run(Path("whole"), Path("broken"))


@pytest.mark.parametrize(
    ("more", "status", "said"),
    [
        (["data.target=price"], 2, "one class for each sample, unlike `price`\n  fix: remove this\n"),
        (["data.target=[label,grade]"], 2, "classes of `label`, `grade` at once\n.*class_weights"),
        (["data.target=region", "data.types={region:labels}"], 2, "unlike `region`"),
        (["network.layers.head.loss={class_weights:balanced}"], 2, "a second time"),
        (["data.target=[label,price]"], 0, "can bias the predictions of `price`"),
    ],
)
def test_it_needs_one_class_target(stackfit, run_file, put, sample, more, status, said):
    put("train.csv", sample(targets=["label", "grade", "price"]))
    outcome = stackfit("check", run_file, BALANCE, *more, status=status)
    assert outcome.says(f"{BALANCE}: .*{said}" if status else said)


def test_a_sweep_compares_it_with_plain_draws_and_keeps_an_ensemble(stackfit, rare, trials_in_process):
    stackfit("train", "run.yaml", "-m", "train.balance=true,false", "sweep.folds=2", "--out", "sweep")
    assert front_door.load("sweep").predict(rare)["label_p_yes"].mean() == pytest.approx(0.05, abs=0.015)
