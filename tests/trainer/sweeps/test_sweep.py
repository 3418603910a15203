"""Whole sweeps, with real worker processes."""

import json
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
import torch

from trainer.sweeps.hydra_launcher import HydraLauncher

DEADLY = '''
import os, signal
from layers import Layer
from layers.runtime.engines import engine

class Deadly(Layer, kind="deadly"):
    """Kills its process."""

    armed: bool = False

    def output_shape(self, x):
        return x

@engine(Deadly, "torch")
def run(call, x):
    if call.layer.armed:
        os.kill(os.getpid(), signal.SIGKILL)
    return x
'''


def weights(path):
    return torch.load(path, weights_only=True)["weights"]


def metrics(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def test_failed_trials_are_recorded_and_the_rest_are_ranked(stackfit, run_file, put):
    put("deadly.py", DEADLY)
    put(
        "run.yaml",
        run_file.read_text().replace("- tanh", "- square\n    - deadly")
        + "plugins: [deadly.py]\n"
        + "sweep: {workers: 1}\n",
    )
    for name, text in {
        "good": "optimizer: {lr: 0.05}",
        "slow": "optimizer: {lr: 0}",
        "invalid": "train: {batch_size: -1}",
        "diverging": "optimizer: {lr: 1e30}",
        "killed": "network: {layers: [{type: deadly, armed: true}, head]}",
    }.items():
        put(f"variant/{name}.yaml", f"# @package _global_\n{text}\n")
    outcome = stackfit(
        "train",
        run_file,
        "-m",
        "variant=killed,slow,invalid,diverging,good",
        "train.epochs=4",
        "--out",
        "sweep",
        status=1,
    )

    table = pl.read_csv("sweep/trials.csv")
    assert table["variant"].to_list() == ["good", "slow", "killed", "invalid", "diverging"]
    assert table["status"].to_list() == ["finished"] * 2 + ["failed"] * 3
    for error, reason in zip(table["error"][2:], ["SIGKILL", "batch_size", "not finite"], strict=True):
        assert reason in error
        assert reason in outcome.out
    winner = Path("sweep", table["path"][0])
    assert table["objective"][0] == metrics(winner)["validation"]["label"]["accuracy"]
    assert Path("sweep/best.ckpt").read_bytes() == (winner / "best.ckpt").read_bytes()

    _, *again = shlex.split(outcome.says("Train it again with: (.*)")[1])
    stackfit(*again, "--out", "alone")
    torch.testing.assert_close(weights("alone/best.ckpt"), weights("sweep/best.ckpt"), rtol=0, atol=0)


def test_a_search_over_folds_and_seeds_refits_its_winner_and_can_be_extended(stackfit, run_file, put, sample):
    import optuna

    put("train.csv", sample(103))
    sweep = [
        "optimizer.lr=tag(log,interval(1e-3,1e-1))",
        "sweep.trials=2",
        "sweep.folds=5",
        "sweep.seeds=2",
        "sweep.final=refit",
    ]
    stackfit(
        "train", run_file, "-m", *sweep, "sweep.objective=loss", "sweep.workers=1", "hydra.sweep.dir=a b?"
    )
    best = pl.read_csv(Path("a b?/trials.csv").read_bytes()).row(0, named=True)
    runs = sorted(Path("a b?", best["path"]).iterdir())
    losses = [metrics(run)["validation"]["label"]["loss"] for run in runs]
    assert len(runs) == 10
    assert (best["objective"], best["objective_std"]) == pytest.approx(
        (statistics.mean(losses), statistics.stdev(losses))
    )
    assert len({weights(run / "best.ckpt")["numbers.scaled"]["inv_spread"][0].item() for run in runs}) == 5

    refitted = torch.load("a b?/best.ckpt", weights_only=True)
    assert refitted["epoch"] == round(statistics.median(metrics(run)["best_epoch"] for run in runs))
    assert refitted["weights"]["numbers.scaled"]["center"][0] == pytest.approx(sample(103)["x"].median())

    stackfit("resume", "a b?", "sweep.trials=3")
    study = optuna.load_study(study_name="stackfit", storage=f"sqlite:///{shutil.copy('a b?/study.db', '.')}")
    objectives = pl.read_csv(Path("a b?/trials.csv").read_bytes())["objective"]
    assert sorted(trial.value for trial in study.trials) == pytest.approx(objectives.to_list())


@pytest.mark.slow
def test_a_stopped_sweep_resumes_without_repeating_finished_trials(stackfit, run_file, put, sample):
    epochs = "train.epochs=1,2,3,400,5,6"
    command = [
        Path(sys.executable).with_name("stackfit"),
        "train",
        run_file,
        "-m",
        epochs,
        "train.patience=null",
    ]
    with subprocess.Popen(
        [*command, "sweep.workers=1", "--out", "sweep"], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not Path("sweep/trial_3/last.ckpt").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not Path("sweep/trial_3/metrics.json").exists()
    written = {path: path.stat().st_mtime_ns for path in Path("sweep").glob("trial_[012]/*")}

    put("train.csv", sample(seed=1))
    assert stackfit("resume", "sweep", status=2).says("the data has changed")
    put("train.csv", sample())
    run_file.unlink()
    stackfit("resume", "sweep")
    assert {path: path.stat().st_mtime_ns for path in written} == written
    assert pl.read_csv("sweep/trials.csv")["status"].to_list() == ["finished"] * 6
    assert pl.read_csv("sweep/trial_3/history.csv")["epoch"].to_list() == list(range(1, 401))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugin", "settings"),
    [
        ("hydra_joblib_launcher", ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]),
        ("hydra_submitit_launcher", ["hydra/launcher=submitit_local", "hydra.launcher.timeout_min=5"]),
        ("", ["train.devices=2"]),
    ],
    ids=["joblib", "submitit_local", "two_ranks"],
)
def test_each_trial_is_trained_once_with_its_own_value(stackfit, run_file, plugin, settings):
    if plugin:
        pytest.importorskip(f"hydra_plugins.{plugin}")
    stackfit("train", run_file, "-m", "network.layers.hidden.units=3,5", *settings, "hydra.sweep.dir=sweep")
    runs = sorted(path.parent for path in Path().rglob("metrics.json"))
    assert [len(weights(run / "best.ckpt")["hidden"]["bias"]) for run in runs] == [3, 5]
    assert [(run / "train.log").read_text().count("Training on") for run in runs] == [1, 1]
    assert Path("sweep/.submitit").exists() == ("submitit" in plugin)


def test_a_launcher_that_fails_leaves_the_trials_to_be_resumed(stackfit, run_file, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")

    def refuse(launcher, tasks):
        raise ConnectionError("the scheduler is down")

    monkeypatch.setattr(HydraLauncher, "_launch", refuse)
    sweep = ["-m", "optimizer.lr=0.1,0.2", "hydra/launcher=joblib", "--out", "sweep"]
    assert stackfit("train", run_file, *sweep, status=1).says("the scheduler is down\n.*stackfit resume")
    assert not list(Path("sweep").rglob("failure.txt"))
