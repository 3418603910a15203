"""Files that release 0.1.0 stored. They are never written again: every later release must open them."""

import gzip
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

STORED = Path(__file__).parent / "format_1"
CHANGED_DEFAULTS = {"untidy": "table.jsonl", "steps": "table.csv", "deep_images": "images"}
"""Runs on data that today's defaults would type, split or scale differently, or refuse. Their paths are relative."""


def copy_here(name):
    shutil.copytree(STORED / name, ".", dirs_exist_ok=True)


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.fixture
def search(stackfit):
    """A search with folds and the default network, stopped after the first fold of its first trial."""
    copy_here("search")
    Path("sweep/study.db").write_bytes(gzip.decompress(Path("sweep/study.db.gz").read_bytes()))
    record = Path("sweep/sweep.json")  # a real one holds absolute paths
    record.write_text(record.read_text().replace('"table.csv"', json.dumps(str(Path("table.csv").resolve()))))
    return Path("sweep")


@pytest.mark.parametrize("engine", ["auto", "reference"])
@pytest.mark.parametrize("kind", ["table", "images", "text", "series", "arrays", "ctf"])
def test_a_checkpoint_gives_the_predictions_that_it_gave(stackfit, kind, engine):
    (data,) = (STORED / kind).glob("input*")
    run = [f"engine={engine}", "train.accelerator=cpu"]
    stackfit("predict", STORED / kind / "best.ckpt", data, *run, "--out", "found.jsonl")
    expected = pl.read_ndjson(STORED / kind / "expected.jsonl")
    assert_frame_equal(pl.read_ndjson("found.jsonl"), expected, rel_tol=1e-5, abs_tol=1e-5)


def test_a_run_finds_its_validation_rows_and_goes_on(stackfit):
    shutil.copytree(STORED / "run", "run")
    stackfit("resume", "run", "data.train=run/table.csv")
    before = pl.read_csv(STORED / "run" / "history.csv")
    loss = stackfit("evaluate", "run/last.ckpt", "--json").json["label"]["loss"]
    assert loss == pytest.approx(before["validation.label.loss"][-1], abs=1e-5)
    stackfit("resume", "run", "train.epochs=5")
    after = pl.read_csv("run/history.csv")
    assert_frame_equal(after.head(-1), before)


def test_a_sweep_keeps_its_ranking(stackfit):
    shutil.copytree(STORED / "sweep", "sweep")
    stackfit("resume", "sweep")
    before = pl.read_csv(STORED / "sweep" / "trials.csv")
    assert_frame_equal(pl.read_csv("sweep/trials.csv"), before)
    compared = stackfit("evaluate", "sweep", "--json").json
    assert [Path(each["model"]).name for each in compared] == before["path"].to_list()


@pytest.mark.parametrize(("name", "data"), CHANGED_DEFAULTS.items())
def test_a_run_predicts_scores_exports_and_resumes_by_its_own_defaults(stackfit, name, data):
    copy_here(name)
    stackfit("predict", "run/last.ckpt", data, "--out", "found.jsonl")
    expected = pl.read_ndjson("expected.jsonl")
    assert_frame_equal(pl.read_ndjson("found.jsonl")[expected.columns], expected, rel_tol=1e-4, abs_tol=1e-5)

    before = pl.read_csv("run/history.csv")
    scores = stackfit("evaluate", "run/last.ckpt", "--json").json
    for column in before.select("^validation[.].*[.]loss$"):
        assert scores[column.name.split(".")[1]]["loss"] == pytest.approx(column[-1], rel=1e-4)

    stackfit(
        "export", "run/last.ckpt", "--out", "model.onnx"
    )  # which compares its answers with the network's
    stackfit("resume", "run", "train.epochs=2")
    assert_frame_equal(pl.read_csv("run/history.csv").head(-1)[before.columns], before)


@pytest.mark.parametrize("name", ["untidy", "steps"])
def test_a_resumed_runs_config_trains_again_on_the_same_rows(stackfit, name):
    copy_here(name)
    old = torch.load("run/last.ckpt", weights_only=True)
    stackfit("resume", "run")
    stackfit("train", "run/config.yaml", "--out", "again")
    assert torch.load("again/last.ckpt", weights_only=True)["data_digest"] == old["data_digest"]


def test_folders_that_were_classes_stay_classes(stackfit):
    copy_here("deep_images")
    labels = pl.read_ndjson("expected.jsonl")
    right = labels.select(pl.col("image").str.starts_with(pl.col("label"))).to_series().mean()
    scores = stackfit("evaluate", "run/last.ckpt", "--data", "images", "--json").json
    assert scores["label"]["accuracy"] == pytest.approx(right)


@pytest.mark.parametrize("name", ["untidy", "deep_images"])
def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(stackfit, name):
    copy_here(name)
    Path("run/last.ckpt").unlink()
    Path("run/history.csv").unlink()
    stackfit("resume", "run")
    data = torch.load("run/best.ckpt", weights_only=True)["config"]["data"]
    assert (data["split"]["type"], data["scaling"], data["validation"]) == ("random", "standard", 0.1)


def test_fine_tuning_starts_from_the_weights(stackfit):
    copy_here("untidy")
    data = ["data.train=table.jsonl", "data.target=level", "data.stray_targets=keep"]
    tuned = stackfit("train", *data, "train.init_from=run/last.ckpt", "train.epochs=1", "--out", "tuned")
    assert not tuned.says("`dense` starts afresh")


def test_an_unfinished_search_reads_its_data_as_its_first_run_did(stackfit, search):
    stackfit("resume", search, "sweep.trials=2")
    trials, expected = pl.read_csv(search / "trials.csv").sort("trial"), pl.read_csv("expected.csv")
    assert trials["objective"][0] == pytest.approx(expected["objective"][0], rel=1e-3)
    first, later = (torch.load(search / f"trial_{n}/fold_0/best.ckpt", weights_only=True) for n in (0, 1))
    assert (first["format_version"], later["format_version"]) == (1, 3)
    assert later["data_digest"] == first["data_digest"]
    stackfit("predict", search, "table.csv", "--out", "found.csv")
    assert pl.read_csv("found.csv").height == 60


def test_a_sweep_notices_changed_data(stackfit, search):
    pl.read_csv("table.csv", infer_schema=False).head(50).write_csv("table.csv")
    assert stackfit("resume", search, status=2).says("the data has changed")


def test_a_search_notices_a_changed_run_file(stackfit, search):
    Path("run.yaml").write_text(Path("run.yaml").read_text().replace("epochs: 1", "epochs: 2"))
    assert stackfit("resume", search, "sweep.trials=2", status=2).says("run.yaml has changed")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record | {"format_version": 4}, "upgrade stackfit"),
        (lambda record: record | {"format_version": "1"}, "is damaged"),
        (lambda record: record | {"trials": [{}]}, "is damaged"),
        (lambda record: record | {"trials": 3}, "is damaged"),
        (lambda record: record | {"settings": None}, "is damaged"),
        (lambda record: {"format_version": 1}, "is damaged"),
        (lambda record: [record], "is damaged"),
    ],
)
def test_a_newer_or_damaged_sweep_is_refused(stackfit, search, change, message):
    edit_json(search / "sweep.json", change)
    assert stackfit("resume", search, status=2).says(message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# stackfit format 4\nnews: 1\n", "format 4.*\n.*upgrade stackfit"),
        ("data: {train: table.csv}\n", "was not written by a run"),
        ("data: 3\n", "was not written by a run"),
        ("- data\n", "was not written by a run"),
        ("", "was not written by a run"),
    ],
)
def test_a_newer_or_foreign_config_is_refused(stackfit, text, message):
    Path("run").mkdir()
    Path("run/config.yaml").write_text(text)
    assert stackfit("resume", "run", status=2).says(message)


@pytest.mark.parametrize("change", [{"encoding": {}}, {"encoding": None}, {"config": []}, {"trials": [1]}])
def test_a_checkpoint_with_foreign_content_is_refused(stackfit, change):
    torch.save(torch.load(STORED / "table" / "best.ckpt", weights_only=True) | change, "model.ckpt")
    assert stackfit("evaluate", "model.ckpt", status=2).says("is not a stackfit checkpoint")
