"""Averaged models, the refit of a sweep, and what a run says of its scores."""

import json
import logging
import statistics
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from sklearn.metrics import f1_score, precision_recall_curve

import stackfit as api
from tests.small_jobs import SMALL_JOBS
from trainer.config.composition import compose
from trainer.job.preparation import prepare

HEAD = "network.layers.head"
RUN_FILE = """\
data: {train: train.csv, target: y}
network: {layers: [{type: dense, units: 8}, tanh, head]}
optimizer: {lr: 0.05}
train: {epochs: 3, batch_size: 32, accelerator: cpu}
"""


def frauds(rows=400, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"x": x.round(4), "y": np.where(x + noise > 1.7, "fraud", "ok")})


@pytest.fixture
def train(stackfit, trials_in_process):
    frauds().write_csv("train.csv")
    frauds(200, seed=1).write_csv("new.csv")
    Path("run.yaml").write_text(RUN_FILE)
    return lambda out, *words, status=0: stackfit("train", "run.yaml", *words, "--out", out, status=status)


def in_every_order(stackfit, models, *options):
    found = set()
    for order in permutations(models):
        said = stackfit("predict", *order, "new.csv", *options, "--out", "found.csv")
        found.add(Path("found.csv").read_text())
    assert len(found) == 1
    return pl.read_csv("found.csv"), said


@pytest.mark.parametrize(
    ("rule", "positive"),
    [
        ([f"{HEAD}.threshold=0.1", f"{HEAD}.positive=ok"], "ok"),
        ([f"{HEAD}.threshold=0.1"], "fraud"),
        ([f"{HEAD}.loss.class_weights=balanced"], "fraud"),
    ],
)
def test_models_that_decide_differently_are_averaged_only_with_a_threshold(stackfit, train, rule, positive):
    train("plain")
    train("other", *rule)
    for order in permutations(["plain", "other"]):
        refused = stackfit("predict", *order, "new.csv", "--out", "found.csv", status=2)
        assert refused.says("by different rules.*\n.*--threshold")
    found, said = in_every_order(stackfit, ["plain", "other"], "--threshold", 0.3)
    assert (found["y"] == positive).to_list() == (found[f"y_p_{positive}"] >= 0.3).to_list()
    assert said.says(f"`{positive}` from a threshold of 0.3")


def test_models_that_agree_are_averaged_with_their_mean_threshold_in_any_order(stackfit, train):
    for seed, threshold in enumerate((0.1, 0.2, 0.6)):
        train(f"m{seed}", f"{HEAD}.threshold={threshold}", f"train.seed={seed}")
    found, _ = in_every_order(stackfit, ["m0", "m1", "m2"])
    assert (found["y"] == "fraud").to_list() == (found["y_p_fraud"] >= 0.3).to_list()


def test_a_threshold_never_lands_on_another_class(stackfit, train):
    table = SMALL_JOBS["classes"].table(90, is_learnable=False).drop("id")
    table.write_csv("train.csv")
    table.write_csv("new.csv")
    train("plain")
    for label in ("mid", "top"):
        train(label, f"{HEAD}.positive={label}", f"{HEAD}.threshold=0.3")
    found, _ = in_every_order(stackfit, ["plain", "top"], "--threshold", 0.3)
    assert (found["y"] == "top").to_list() == (found["y_p_top"] >= 0.3).to_list()
    refused = stackfit("predict", "mid", "top", "new.csv", "--threshold", 0.3, "--out", "found.csv", status=2)
    assert refused.says("look for different classes")


def stored_statistic(folder, name):
    return api.load(folder).checkpoint.weights["head.output"][name].numpy()


def test_the_refit_takes_the_threshold_that_is_best_out_of_fold(stackfit, train):
    swept = train("sweep", f"{HEAD}.threshold=f1", "-m", "sweep.folds=3", "sweep.final=refit")
    threshold, held = float(stored_statistic("sweep", "threshold")), pl.read_csv("sweep/out_of_fold.csv")
    truth, chances = held["y_actual"] == "fraud", held["y_p_fraud"]
    precision, recall, _ = precision_recall_curve(truth, chances)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert f1_score(truth, chances >= threshold) == pytest.approx(best)
    assert swept.says(f"out-of-fold predictions, `y` is `fraud` from a threshold of {threshold:.3g}")

    stackfit("train", "sweep/refit_0/config.yaml", "--out", "again")
    assert stored_statistic("again", "threshold") == threshold
    unfit = stackfit(
        "train", "sweep/refit_0/config.yaml", f"{HEAD}.threshold=0.5", "--out", "unfit", status=2
    )
    assert unfit.says("remove `train.tuned`")


@pytest.mark.parametrize("final", ["ensemble", "refit"])
def test_the_final_model_widens_its_intervals_by_the_folds(train, final):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    table = pl.DataFrame({"x": x, "y": x + noise})
    table.head(500).write_csv("train.csv")
    train(
        "sweep", f"{HEAD}.loss=quantile", "optimizer.lr=0.01", "-m", "sweep.folds=3", f"sweep.final={final}"
    )
    assert not np.allclose(stored_statistic("sweep", "stretch"), 1)
    assert api.load("sweep").evaluate(table.tail(1000))["y"]["coverage"] == pytest.approx(0.8, abs=0.07)


def test_the_refit_has_thresholds_for_a_label_that_a_fold_never_saw(train):
    table = frauds(120).with_columns(y=pl.when(pl.col("x") > 0).then(pl.lit("b|c")).otherwise(pl.lit("c")))
    pl.concat([table, pl.DataFrame({"x": [0.5], "y": ["a|b"]})]).write_csv("train.csv")
    swept = train("sweep", "data.types.y=labels", "-m", "sweep.folds=2", "sweep.final=refit")
    tuned = api.load("sweep").config.train.tuned["y"]["threshold"]
    np.testing.assert_allclose(stored_statistic("sweep", "threshold"), tuned, rtol=1e-6)
    assert len(tuned) == 3
    assert swept.says("out-of-fold predictions, the labels of `y` have thresholds")
    train("ensemble", "data.types.y=labels", "-m", "sweep.folds=2")
    assert list(api.load("ensemble").threshold) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("job", "swept", "named"),
    [
        ("forecast", "data.forecast.horizon=1,7", "data.forecast.horizon"),
        ("forecast", "data.forecast.horizon=int(interval(1,7))", "data.forecast.horizon"),
        ("next_token", "data.next_token.unit=character,word", "data.next_token.unit"),
        ("number", "data.target=y,size", "data.target"),
        ("reconstruction", "data.ignore=[m0],[m1]", "the inputs"),
        ("quantiles", f"{HEAD}.loss.levels=[0.1,0.5,0.9],[0.01,0.5,0.99]", "the quantiles"),
    ],
)
def test_a_sweep_over_different_problems_is_refused(stackfit, job, swept, named):
    job = SMALL_JOBS[job]
    job.table(90).write_csv("train.csv")
    Path("run.yaml").write_text(json.dumps({"data": {"train": "train.csv"} | job.data}))
    refused = stackfit("train", "run.yaml", *job.overrides, "-m", swept, "--out", "sweep", status=2)
    assert refused.says(f"differ in `?{named}.*different problems")
    assert not Path("sweep").exists()


def test_seeds_give_the_mean_and_the_spread_on_test(stackfit, train):
    swept = train("sweep", "data.test=new.csv", "train.epochs=1", "-m", "sweep.seeds=3")
    losses = [
        json.loads(path.read_text())["test"]["y"]["loss"] for path in Path().glob("sweep/*/*/metrics.json")
    ]
    figures = f"mean +y +{statistics.mean(losses):.4f}.*\ndeviation +y +{statistics.stdev(losses):.4f}"
    assert swept.says(figures)
    assert stackfit("evaluate", "sweep").says(figures)
    assert f"{statistics.mean(losses):.4f}" in Path("sweep/report.html").read_text()


@pytest.mark.parametrize("sweep", [[], ["-m", "train.seed=0,1"], ["-m", "sweep.folds=2"]])
def test_a_run_that_does_not_beat_its_baseline_ends_by_saying_so(train, sweep):
    x = np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"x": x, "y": x}).write_csv("train.csv")
    assert not train("good", *sweep).says("baseline for")
    bad = train("bad", "optimizer=sgd", "optimizer.lr=3", "schedule=constant", "train.epochs=1", *sweep)
    assert bad.out.splitlines()[-1].startswith(
        "The model does not beat the baseline for `y` on validation: rmse"
    )
    assert "does not beat the baseline" in Path("bad/report.html").read_text()


def test_python_warns_of_a_model_that_does_not_beat_its_baseline(caplog):
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(size=200)}).with_columns(y="x")
    diverging = ["optimizer=sgd", "optimizer.lr=3", "network.layers=[head]", "train.epochs=1"]
    with caplog.at_level(logging.WARNING, "stackfit"):
        api.fit(frame, target="y", overrides=diverging)
    assert "does not beat the baseline for `y`" in caplog.records[-1].message


def values_by_split(column, *overrides):
    dataset = prepare(compose(None, ["data.train=train.csv", "data.target=y", *overrides])).dataset
    cells = pl.read_csv("train.csv")[column]
    return [set(cells[dataset.splits[name].rows]) for name in ("train", "validation")], dataset


@pytest.mark.parametrize(
    ("job", "field"), [("images", "picture"), ("audio", "sound"), ("pretrained_text", "review")]
)
@pytest.mark.parametrize("in_time_order", [False, True])
def test_rows_that_share_a_picture_a_sound_or_a_text_stay_in_one_split(stackfit, job, field, in_time_order):
    random, samples = np.random.default_rng(0), SMALL_JOBS[job].table(40)
    rows = np.argsort(np.arange(240) + random.uniform(0, 60, 240)) // 6
    table = samples.select(field)[rows].with_columns(y=random.normal(size=240))
    if field == "review":
        table = table.with_columns(pl.col(field) + ", to put it at some length")
    days = pl.date(2020, 1, 1) + pl.duration(days=pl.int_range(240))
    (table.with_columns(day=days) if in_time_order else table).write_csv("train.csv")
    declared = [f"data.types.{field}=text"] if field == "review" else []
    (training, validation), dataset = values_by_split(field, *declared)
    assert training.isdisjoint(validation)
    assert f"share their `{field}`" in dataset.split_reason
    (training, validation), _ = values_by_split(field, *declared, "data.split.keep_together=[]")
    assert not training.isdisjoint(validation)


def test_a_placeholder_picture_ties_no_rows(stackfit):
    table = SMALL_JOBS["images"].table(100).drop("id")
    Image.new("RGB", (16, 16)).save("none.png")
    pictures = pl.when(pl.int_range(100) % 2 == 0).then(pl.lit("none.png")).otherwise("picture")
    table.with_columns(picture=pictures, x=np.random.default_rng(0).normal(size=100)).write_csv("train.csv")
    (training, validation), dataset = values_by_split("picture")
    assert training & validation == {"none.png"}
    assert len(dataset.splits["validation"]) == pytest.approx(10, abs=1)


GATE = """\
import torch
from shapes import SLOPE


class Gate(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x) * SLOPE
"""


@pytest.mark.parametrize("edited", ["gate.py", "shapes.py"])
def test_code_that_changed_since_training_is_named(stackfit, train, edited):
    Path("gate.py").write_text(GATE)
    Path("shapes.py").write_text("SLOPE = 1\n")
    train("run", "network.layers=[{type:dense,units:4},{type:module,_target_:gate.Gate},head]")
    assert set(json.loads(Path("run/provenance.json").read_text())["code"]) == {"gate.py", "shapes.py"}
    commands = [("evaluate", "run"), ("predict", "run", "new.csv", "--out", "found.csv"), ("resume", "run")]
    assert not any(stackfit(*words, "--allow", "gate").says("differs") for words in commands)
    Path(edited).write_text(Path(edited).read_text().replace("relu", "sigmoid").replace("1", "2"))
    for words in commands:
        assert stackfit(*words, "--allow", "gate").says(f"note: the code in `{edited}` differs")
