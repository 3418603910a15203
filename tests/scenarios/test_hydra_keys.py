"""No key of Hydra's is ignored: each is honoured, or refused with the key to use."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from trainer.config.composition import compose
from trainer.config.groups import compose_default_config
from trainer.config.run import SweepConfig
from trainer.sweeps.planning import Planner

RUN_FILE = """\
data: {train: train.csv, target: label}
network: {layers: [head]}
train: {epochs: 1, accelerator: cpu}
"""


@pytest.fixture(autouse=True)
def run_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(0, 1, 60)
    pl.DataFrame({"x": x, "label": np.where(x > 0, "yes", "no")}).write_csv("train.csv")

    def write(extra=""):
        Path("run.yaml").write_text(RUN_FILE + extra)
        return Path("run.yaml")

    write()
    return write


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("callbacks", "{mine: {_target_: a.B}}", "`logger`"),
        ("job.chdir", "true", "--out"),
        ("job.name", "mine", "--out"),
        ("job.env_set", "{A: b}", "shell"),
        ("verbose", "true", "train.trace_level"),
        ("output_subdir", ".hydra", "config.yaml"),
        ("sweep.subdir", "x", "trial_N"),
        ("sweeper.max_batch_size", "2", "sweep.workers"),
        ("sweeper.sampler", "{seed: 1}", "train.seed"),
        ("sweeper.direction", "up", "sweep.objective"),
        ("sweeper.search_space", "{a: b}", "sweep.params"),
    ],
)
def test_a_key_without_effect_is_refused_wherever_it_is_given(stackfit, run_file, key, value, remedy):
    nested = value
    for part in reversed(key.split(".")):
        nested = f"{{{part}: {nested}}}"
    Path("base.yaml").write_text(f"hydra: {nested}")
    for extra, words, place in (
        ("", [f"+hydra.{key}={value}"], "override"),
        ("", ["-m", "train.seed=1,2", f"hydra.{key}={value}"], "override"),
        (f"hydra: {nested}", [], "run.yaml:4"),
        ("defaults: [base]", [], "base.yaml:1"),
    ):
        said = stackfit("train", run_file(extra), *words, status=2).err
        assert said.startswith(place)
        assert f"`hydra.{key}`" in said
        assert remedy in said


def test_whatever_else_hydra_has_is_refused_too(stackfit):
    hydra = compose_default_config().hydra
    keys = {*hydra, *(f"job.{key}" for key in hydra.job)} - {"searchpath", "launcher"}
    for key in sorted(keys):
        assert stackfit("check", "run.yaml", f"hydra.{key}=something", status=2).says(f"`hydra.{key}`")
    for choice in ("hydra/job_logging=stdout", "hydra/sweeper=ax", "+hydra.launcher.n_jobs=2"):
        assert stackfit("check", "run.yaml", choice, status=2).err.startswith(f"override {choice}")


def test_an_option_of_a_missing_plug_in_names_our_own_key(stackfit):
    assert stackfit("check", "run.yaml", "hydra/sweeper=ax", status=2).says("sweep.trials")
    random = "hydra/sweeper=optuna", "hydra/sweeper/sampler=random"
    assert stackfit("check", "run.yaml", *random, status=2).says(
        "^override hydra/sweeper/sampler=random.*\n.*TPE"
    )


def test_a_key_from_the_search_path_is_refused(stackfit, run_file):
    Path("elsewhere").mkdir()
    Path("elsewhere/base.yaml").write_text("hydra: {verbose: true}")
    path = run_file("defaults: [base]\nhydra: {searchpath: ['file://elsewhere']}")
    assert stackfit("check", path, status=2).says("`hydra.verbose`")


def test_keys_that_ask_for_what_happens_anyway_are_accepted(run_file):
    quiet = ["hydra.job.chdir=false", "hydra.output_subdir=null", "hydra.mode=RUN", "hydra/sweeper=basic"]
    quiet += ["hydra/job_logging=disabled", "hydra/hydra_logging=none", "hydra/launcher=basic"]
    assert compose(run_file(), quiet).config == compose(run_file(), []).config


def test_the_sweepers_keys_are_our_sweep_settings(run_file):
    def sweep(extra, *words):
        return compose(run_file(extra), words).config.sweep

    assert sweep("", "hydra/sweeper=optuna", "hydra/sweeper/sampler=tpe") == SweepConfig(trials=20)
    assert sweep("", "+hydra.sweeper.n_trials=3", "hydra.sweeper.n_jobs=2") == SweepConfig(
        trials=3, workers=2
    )
    assert sweep("", "hydra.sweeper.params.train.seed='1,2'").params == {"train.seed": "1,2"}
    assert Planner(run_file(), ["+hydra.sweeper.params.train.seed=1,2"]).space["train.seed"].values == [
        "1",
        "2",
    ]
    in_file = (
        "sweep: {params: {train.seed: [1]}}\nhydra: {sweeper: {n_trials: 4, params: {+optimizer.lr: '1,2'}}}"
    )
    assert sweep(in_file) == SweepConfig(trials=4, params={"train.seed": [1], "optimizer.lr": "1,2"})
    assert sweep(in_file, "sweep.trials=5").trials == 5


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("hydra.sweeper.n_trials=0", "^override hydra.sweeper.n_trials=0"),
        ("hydra.sweeper.n_trials=2", "add -m"),
        ("hydra.sweep.dir=out", "add -m"),
        ("-m train.seed=1,2 hydra.run.dir=out", "hydra.sweep.dir"),
        ("-m train.seed=1,2 hydra.mode=RUN", "-m asks for a sweep"),
        (
            "hydra.mode=MULTIRUN train.seed=1,2 sweep.objective=loss hydra.sweeper.direction=maximize",
            "cannot maximize",
        ),
    ],
)
def test_a_key_that_does_not_suit_the_command_is_refused(stackfit, words, said):
    assert stackfit("train", "run.yaml", *words.split(), status=2).says(said)


def test_a_file_written_for_hydras_optuna_sweeper_runs_its_search(stackfit, run_file):
    search = """\
defaults:
  - override hydra/sweeper: optuna
  - override hydra/sweeper/sampler: tpe
hydra:
  mode: MULTIRUN
  sweep: {dir: search}
  sweeper:
    direction: minimize
    storage: null
    n_trials: 3
    n_jobs: 1
    params:
      optimizer.lr: tag(log, interval(1e-3, 1e-1))
"""
    assert stackfit("train", run_file(search)).says("Search of 3 trials, 1 at a time, by validation log_loss")
    trials = pl.read_csv("search/trials.csv")
    assert trials["optimizer.lr"].n_unique() == 3
    assert trials["objective"].is_sorted()

    Path("search/study.db").write_text("not a database, though long enough to be taken for one")
    assert stackfit("resume", "search", status=1).says("cannot use search/study.db")
