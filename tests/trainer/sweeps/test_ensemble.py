"""The ensemble that ends a sweep with folds, and its suspects."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss, recall_score

import stackfit as api
from trainer.explanation.background import as_rows
from trainer.inference.several import read_in_step

pytestmark = pytest.mark.usefixtures("trials_in_process")
DATA = ["data.train=train.csv", "data.test=test.csv", "train.epochs=6"]
FLIPPED = np.arange(5, 400, 40)


def make_table(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows) + random.choice([-2, 2], rows)
    columns = {"key": [f"k{n}" for n in range(rows)], "x": x, "shop": random.choice(["a", "b"], rows)}
    return pl.DataFrame({**columns, "y": np.where(x > 0, "yes", "no")})


@pytest.fixture
def train(stackfit):
    """Folds differ in their encodings: one lacks a shop, and has no gap in `x`."""

    def run(*words, table=None, status=0):
        table = make_table(400, 0) if table is None else table
        shops, x = table["shop"].clone().scatter(0, "Aachen"), table["x"].clone().scatter(1, None)
        table.with_columns(shops, x).write_csv("train.csv")
        make_table(100, 1).with_columns(shop=pl.lit("Aachen")).write_csv("test.csv")
        words = ["-m", *DATA, "data.target=y", "data.id=key", "sweep.folds=3", *words]
        return stackfit("train", *words, "--out", "sweep", status=status)

    return run


def test_one_checkpoint_serves_every_command(stackfit, train):
    assert train("network.layers.head.threshold={recall:0.9}").says("the mean of 3 networks")
    assert not list(Path("sweep").glob("refit*"))
    held, stored = pl.read_csv("sweep/out_of_fold.csv"), json.loads(Path("sweep/metrics.json").read_text())
    model = api.load("sweep")
    assert recall_score(
        held["y_actual"], held["y"], pos_label="yes" if model.evaluators["y"].positive else "no"
    ) == pytest.approx(0.9, abs=0.006)
    assert stored["validation"]["y"]["log_loss"] == pytest.approx(log_loss(held["y_actual"], held["y_p_yes"]))
    folds = [api.load(f"sweep/trial_0/fold_{n}").predict("test.csv")["y_p_yes"] for n in range(3)]
    expected = model.predict("test.csv")
    assert expected["y_p_yes"].to_numpy() == pytest.approx(np.mean(folds, 0))

    shutil.move("sweep/best.ckpt", "alone.ckpt")
    shutil.rmtree("sweep")
    assert stackfit("evaluate", "alone.ckpt", "--json").json == stored["test"]
    assert stackfit("evaluate", "alone.ckpt", "--by", "shop", "--report", "page.html").says("ensemble of 3")
    assert "Effect of x" in Path("page.html").read_text()
    for words in (["model.onnx"], ["model.pt2"], ["small.onnx", "--int8"]):
        stackfit("export", "alone.ckpt", "--out", *words)
    stackfit("predict", "alone.ckpt", "alone.ckpt", "test.csv", "--out", "twice.parquet")
    assert_frame_equal(pl.read_parquet("twice.parquet"), expected)
    stackfit("predict", "alone.ckpt", "test.csv", "--layer", "hidden", "--out", "features.parquet")
    stackfit("draw", "alone.ckpt", "--out", "graph.dot")
    stackfit("precompute", "alone.ckpt", "--data", "train.csv", "--out", "again.ckpt")
    assert len(api.load("again.ckpt").members) == 3
    stackfit("train", *DATA, "data.target=y", "train.init_from=alone.ckpt", "--out", "further")
    assert stackfit("drift", "alone.ckpt", "test.csv", "--json", status=1).json["shifted"] == ["shop"]
    assert_frame_equal(pickle.loads(pickle.dumps(model)).predict("test.csv"), expected)


def test_a_label_that_some_folds_lack_is_still_predicted_and_is_the_first_suspect(stackfit, train):
    table = make_table(400, 0)
    train(table=table.with_columns(table["y"].clone().scatter(7, "maybe")))
    found = api.load("sweep").predict("test.csv")
    assert found.columns == ["key", "y", "y_p_maybe", "y_p_no", "y_p_yes"]
    assert found[:, 2:].sum_horizontal().to_numpy() == pytest.approx(1)
    assert pl.read_csv("sweep/suspects.csv")["key"][0] == "k7"
    for name in ("model.onnx", "model.pt2"):
        stackfit("export", "sweep", "--out", name)


def test_the_mix_is_chosen_out_of_fold_and_leaves_out_a_useless_trial(train):
    train("optimizer.lr=0,0.003,0.01")
    stored = json.loads(Path("sweep/metrics.json").read_text())
    assert "trial_0" not in stored["mix"]
    assert stored["networks"] == 3 * len(stored["mix"]) == len(api.load("sweep").members)
    test = {
        trial: np.mean(
            [api.load(fold).predict("test.csv")["y_p_yes"] for fold in Path("sweep", trial).iterdir()], 0
        )
        for trial in stored["mix"]
    }
    expected = sum(share * test[trial] for trial, share in stored["mix"].items())
    assert api.load("sweep").predict("test.csv")["y_p_yes"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("final", ["ensemble", "refit"])
def test_flipped_labels_are_the_first_suspects(train, final):
    table = make_table(400, 0).with_columns(pl.col("x") + pl.col("x").sign())
    flipped = table["y"].clone().scatter(FLIPPED, table["y"][FLIPPED].replace({"yes": "no", "no": "yes"}))
    train(f"sweep.final={final}", table=table.with_columns(flipped))
    suspects = pl.read_csv("sweep/suspects.csv")
    assert suspects.columns == ["row", "key", "label", "suggestion", "doubt"]
    assert sorted(suspects["row"]) == list(range(1, 401))
    first = suspects[: len(FLIPPED)].sort("row")
    assert first["row"].to_list() == (FLIPPED + 1).tolist()
    assert first["suggestion"].to_list() == table["y"][FLIPPED].to_list()
    assert f"<td>{suspects['key'][0]}</td>" in Path("sweep/report.html").read_text()


def test_suspect_pictures_are_named_and_shown_and_the_model_is_refitted(stackfit):
    for number in range(40):
        folder = Path("pictures", "light" if number % 2 or number == 4 else "dark")
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 180 * (number % 2) + number).save(folder / f"{number}.png")
    stackfit("train", "-m", "data.train=pictures", "sweep.folds=2", "train.max_steps=30", "--out", "sweep")
    assert Path("sweep/refit_0").is_dir()
    first = pl.read_csv("sweep/suspects.csv").row(0, named=True)
    assert (Path(first["image"]).name, first["label"], first["suggestion"]) == ("4.png", "light", "dark")
    assert "suggested: dark" in Path("sweep/report.html").read_text()


def test_folds_in_time_are_refitted_and_final_needs_folds(train):
    assert train("sweep.folds=null", "sweep.final=ensemble", status=2).says("set `sweep.folds` too")
    train("data.split.time=step", "data.test=null", table=make_table(400, 0).with_row_index("step"))
    assert Path("sweep/refit_0").is_dir()


def test_readings_whose_chunks_differ_are_brought_into_step():
    def read(*sizes):
        starts = np.cumsum([0, *sizes])
        return (
            as_rows(pl.DataFrame({"n": range(start, start + size)}))
            for start, size in zip(starts, sizes, strict=False)
        )

    pieces = [
        [each.column("n").to_list() for each in step] for step in read_in_step([read(3, 2), read(1, 4)])
    ]
    assert pieces == [[run, run] for run in ([0], [1, 2], [3, 4])]
    with pytest.raises(api.InputError, match="different samples"):
        list(read_in_step([read(3), read(2)]))


def test_notebook_habits():
    frame = make_table(300, 0).drop("key").rename({"y": "<y>"}).to_pandas()
    overrides = {
        "train.epochs": np.int64(4),
        "optimizer": "adamw",
        "network.layers.head.threshold": {"recall": 0.9},
    }
    model = api.fit(frame, "<y>", folds=3, overrides=overrides)
    assert (len(model.members), model.config.train.epochs) == (3, 4)
    accuracy = model.evaluate()["<y>"]["accuracy"]
    assert 0.85 < accuracy < 0.97
    assert f"<td>{accuracy:.4f}</td>" in model._repr_html_()
    assert "<y>" not in model._repr_html_()
    assert "out of fold, <y>: loss" in repr(model)
    assert 0.5 < model.threshold < 1
    groups = model.evaluate(frame, by="shop")["groups"]
    assert groups["a"]["metrics"]["<y>"]["accuracy"] == pytest.approx(
        model.evaluate(frame[frame.shop == "a"])["<y>"]["accuracy"]
    )
    assert model.explain(frame[5:7]).index.tolist() == [5, 6]
    estimator = api.Classifier(overrides={"train.epochs": 4}).fit(frame[["shop", "x"]], frame["<y>"])
    assert estimator.feature_importances_[1] > 0.9
    assert estimator.model_.threshold == 0.5


def test_the_packaged_search_trains_different_networks_and_needs_a_table(stackfit, train):
    train("sweep=tables", "sweep.folds=2", "train.epochs=1")
    trials = [
        json.dumps([each["config"]["network"], each["config"]["data"]])
        for each in json.loads(Path("sweep/sweep.json").read_text())["trials"]
    ]
    assert len(set(trials)) == 8
    stackfit("export", "sweep", "--out", "model.onnx")
    own = ["train", "-m", *DATA, "data.target=y", "sweep=tables", "network=mlp"]
    assert stackfit(*own, status=2).says("use `sweep.folds=5` in place")


def test_without_test_data_it_is_never_scored_on_its_training_rows_and_a_resumed_search_mixes_again(
    stackfit, train
):
    train("data.test=null", "optimizer.lr=interval(0.001,0.01)", "sweep.trials=1", "sweep.seeds=2")
    assert len(api.load("sweep").members) == 6
    assert stackfit("evaluate", "sweep").says(r"The ensemble, on all those rows together:\n.*\nout of fold")
    for words in (["sweep/best.ckpt"], ["sweep", "--baselines"]):
        assert stackfit("evaluate", *words, status=2).says("--data")
    assert stackfit("resume", "sweep", "sweep.trials=2").says("the mean of (6|12) networks")


def test_a_refit_from_python_keeps_the_scores_of_its_folds_and_suspects_show_the_users_own_text(tmp_path):
    table = make_table(60, 0).with_columns(note=pl.format("Only HERE: {}, <again>!", "key")).drop("key")
    overrides = {"sweep.final": "refit", "train.max_steps": 2, "data.types.note": "text"}
    model = api.fit(table, "y", folds=2, overrides=overrides, out=tmp_path / "sweep")
    folds = [
        json.loads(path.read_text())["validation"] for path in tmp_path.glob("sweep/trial_0/*/metrics.json")
    ]
    assert model.evaluate()["y"]["loss"] == pytest.approx(np.mean([each["y"]["loss"] for each in folds]))
    page = (tmp_path / "sweep/report.html").read_text()
    assert f"Only HERE: k{pl.read_csv(tmp_path / 'sweep/suspects.csv')['row'][0] - 1}, &lt;again&gt;!" in page
    assert "Its own report is in refit_0" in page
    with pytest.raises(api.InputError, match="name one column"):
        model.evaluate(table, by=["shop", "x"])
