import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest


def test_each_model_has_its_own_scores_inside_its_intervals(fit, stackfit, put, sample):
    put("test.csv", sample(200, seed=1))
    runs = [fit("data.test=test.csv", f"train.seed={seed}") for seed in (0, 1)]
    outcome = stackfit("evaluate", *(run.folder for run in runs), "engine=reference", "--json")
    assert not outcome.err
    for run, entry in zip(runs, outcome.json, strict=True):
        assert entry["model"] == str(run.folder)
        assert entry["metrics"]["label"] == pytest.approx(run.metrics["test"]["label"], abs=1e-5)
        low, high = entry["intervals"]["label"]["accuracy"]
        assert low < entry["metrics"]["label"]["accuracy"] < high


def test_a_model_does_not_differ_from_itself_on_any_resample(fit, stackfit):
    folder = fit().folder
    outcome = stackfit("evaluate", folder, folder / "best.ckpt", "--report", "page.html")
    assert outcome.says("On the same 8 validation rows")
    assert "0.0000 [0.0000, 0.0000]" in outcome.out
    assert "0.0000 [0.0000, 0.0000]" in Path("page.html").read_text(encoding="utf-8")


def test_models_scored_on_different_rows_are_said_to_be(fit, stackfit):
    folders = fit().folder, fit("data.validation=0.3").folder
    outcome = stackfit("evaluate", *folders)
    assert outcome.says("not scored on the same rows")
    assert not outcome.says("minus")
    assert stackfit("evaluate", *folders, "--data", "train.csv").says("On the same 80 rows of train.csv")


def test_a_sweep_has_a_report_and_stands_for_its_best_trials(stackfit, run_file):
    stackfit("train", run_file, "-m", "optimizer.lr=0.0001,0.1,0.01", "sweep.workers=1", "--out", "sweep")
    ranking = [str(Path("sweep", path)) for path in pl.read_csv("sweep/trials.csv")["path"]]
    assert [each["model"] for each in stackfit("evaluate", "sweep", "--json").json] == ranking
    assert [each["model"] for each in stackfit("evaluate", "sweep", "--top", 1, "--json").json] == ranking[:1]
    page = Path("sweep/report.html").read_text(encoding="utf-8")
    assert f"Best: trial {ranking[0][-1]}" in page
    assert "against optimizer.lr" in page
    assert all(Path(trial, "report.html").is_file() for trial in ranking)


@pytest.mark.slow
def test_mistakes_come_before_torch_and_lightning_never_comes(fit):
    script = """
import sys
from trainer.cli.main import main
for mistake in ("nowhere", "--top=2", "optimizer.lr=1", "--data=none.csv", "--report=train.csv"):
    assert main(["evaluate", "run1", mistake]) == 2
assert "torch" not in sys.modules
assert main(["evaluate", "run1", "--report=page.html"]) == 0
assert "pytorch_lightning" not in sys.modules
"""
    fit()
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
