"""Runs of every task, input kind and sampler that format 2 stored, with the answers and scores that they gave.

They are never written again: every later release must open them. Each was trained in a folder that no longer exists.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

STORED = Path(__file__).parent / "format_2"
TRAINED_IN = "/tmp/project"
RUNS = sorted(folder.parent.name for folder in STORED.glob("*/run"))


def copy_here(name):
    """Give the name of the run's table."""
    shutil.copytree(STORED / name, ".", dirs_exist_ok=True)
    (table,) = Path().glob("table.*")
    return table


def assert_same_answers(found, expected):
    found, expected = pl.read_ndjson(found), pl.read_ndjson(expected)
    if Path("expected_y").is_dir():
        for own, other in zip(found["y"], expected["y"], strict=True):
            np.testing.assert_array_equal(Image.open(own), Image.open(other))
        found, expected = found.drop("y"), expected.drop("y")
    assert_frame_equal(found, expected, rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_predicts_scores_exports_and_resumes_as_it_did(stackfit, name):
    table = copy_here(name)
    stackfit("predict", "run/last.ckpt", table, "--out", "found.jsonl")
    assert_same_answers("found.jsonl", "expected.jsonl")
    stackfit(
        "export", "run/last.ckpt", "--out", "model.onnx"
    )  # which compares its answers with the network's

    before = pl.read_csv("run/history.csv")
    stackfit("resume", "run", f"data.train={table}")
    scores = stackfit("evaluate", "run/last.ckpt", "--json").json
    for target, expected in json.loads(Path("scores.json").read_text()).items():
        assert {metric: scores[target][metric] for metric in expected} == pytest.approx(expected, rel=1e-4)

    stackfit("resume", "run", "train.epochs=3")
    assert_frame_equal(pl.read_csv("run/history.csv").head(-1)[before.columns], before)


def test_a_sweep_with_folds_keeps_its_answers_and_ranking_and_finishes_its_runs(stackfit):
    table = copy_here("sweep")
    stackfit("predict", "sweep", table, "--out", "found.jsonl")
    assert_same_answers("found.jsonl", "expected.jsonl")

    record = Path("sweep/sweep.json")
    record.write_text(record.read_text().replace(f"{TRAINED_IN}/sweep", Path.cwd().as_posix()))
    shutil.rmtree("sweep/trial_0/fold_1")
    stackfit("resume", "sweep")
    before = pl.read_csv(STORED / "sweep/sweep/trials.csv")
    assert_frame_equal(pl.read_csv("sweep/trials.csv"), before, rel_tol=1e-4)
    assert stackfit("evaluate", "sweep", "--data", table, "--json").json[0]["metrics"]["y"]["accuracy"] > 0.5
