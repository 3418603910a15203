"""Files that release 0.1.0 stored. They are never written again: every later release must open them."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

STORED = Path(__file__).parent / "format_1"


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
