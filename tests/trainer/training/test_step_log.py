"""`train.log_every`."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from tests.pretend_device import pretending

CSV = "logger={_target_:pytorch_lightning.loggers.CSVLogger,name:logs}"
CALLBACK = "callbacks.idle._target_=pytorch_lightning.Callback"
each_way = pytest.mark.parametrize("way", [[], [CALLBACK]], ids=["fast epochs", "lightning steps"])


def read_logged(folder):
    logged = pl.concat(
        map(pl.read_csv, sorted(Path(folder).glob("logs/*/metrics.csv"))), how="diagonal_relaxed"
    )
    return (
        logged.select("step", loss="train/step_loss", lr="train/step_lr")
        .drop_nulls("loss")
        .cast(pl.Float64)
        .rows()
    )


def check_against_history(run):
    steps = pl.read_csv(run.folder / "steps.csv")
    assert steps["step"].to_list() == list(range(1, 7))
    assert steps["loss"].to_numpy().reshape(2, 3).mean(1) == pytest.approx(
        run.history["train_loss"].to_numpy()
    )
    assert steps["lr"][2::3].to_list() == run.history["lr"].to_list()


@each_way
def test_steps_add_up_to_their_epochs_and_change_nothing(fit, same_run, way):
    run = fit("train.log_every=1", "train.batch_size=24", *way)
    check_against_history(run)
    plain = fit("train.batch_size=24", *way)
    same_run(run.folder, plain.folder)
    assert not (plain.folder / "steps.csv").exists()


def test_steps_that_a_gpu_checks_together_are_each_logged(fit, monkeypatch):
    with pretending(monkeypatch):
        check_against_history(fit("train.log_every=1", "train.batch_size=24", "train.accelerator=cuda"))


@each_way
def test_the_terminal_the_file_and_a_logger_get_the_same_steps(fit, way):
    run = fit("train.log_every=20", "train.batch_size=2", CSV, *way)
    assert re.findall(r"step (\d+)/72 \| loss \S+ \| lr \S+\n", run.printed) == ["20", "40", "60"]
    assert read_logged(run.folder) == pl.read_csv(run.folder / "steps.csv").rows()


@each_way
def test_no_step_is_logged_twice_after_a_stop_or_a_crash(stackfit, run_file, signal_at, same_run, way):
    run, resume = (
        ("train", run_file, "train.log_every=2", CSV, *way),
        ("resume", "broken", "--allow", "pytorch_lightning"),
    )
    stackfit(*run, "--out", "whole")
    signal_at(2)
    stackfit(*run, "--out", "broken", status=143)
    shutil.copy("broken/last.ckpt", "early.ckpt")
    signal_at(7)
    stackfit(*resume, status=143)
    shutil.copy("early.ckpt", "broken/last.ckpt")  # as if it had been killed before it could save
    with Path("broken/steps.csv").open("a") as file:
        file.write("8,0.")
    stackfit(*resume)
    same_run(Path("whole"), Path("broken"))
    assert Path("broken/steps.csv").read_text() == Path("whole/steps.csv").read_text()
    assert read_logged("broken") == read_logged("whole")
    assert re.findall(r"step +(\d+)/", Path("broken/train.log").read_text()) == ["2", "4", "6", "8", "10"]


def test_it_can_be_switched_on_when_resuming(fit, stackfit):
    accumulator = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = fit("logger=tensorboard")
    stackfit("resume", run.folder, "train.epochs=3", "train.log_every=2")
    events = accumulator.EventAccumulator(str(run.folder / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("train/step_lr")] == [12, 14]
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3]
