import shutil
import signal
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from trainer.storage import atomic, folders
from trainer.training.run import Run

NOISY = (
    "network.layers=[{type:dense,name:hidden,units:8},batch_norm,relu,{type:dropout,rate:0.3},head]",
    "train.epochs=4",
    "train.batch_size=8",
)
STEPS_PER_EPOCH = 9


@pytest.mark.parametrize(
    ("step", "settings"),
    [
        (1, ["schedule=cosine"]),
        (STEPS_PER_EPOCH + 4, ["schedule=one_cycle", "optimizer=sgd"]),
        (2 * STEPS_PER_EPOCH, ["schedule=step", "schedule.every=1", "optimizer=rmsprop"]),
        (4 * STEPS_PER_EPOCH, ["schedule=constant"]),
        (7, ["train.accumulate=2", "train.clip_norm=0.1"]),
        (12, ["train.ema=0.9", "optimizer.no_decay=true", "network.layers.hidden.lr_scale=0.5"]),
        (
            20,
            [
                "schedule=plateau",
                "schedule.patience=0",
                "optimizer.lr=0.5",
                "train.patience=2",
                "train.epochs=30",
            ],
        ),
    ],
)
def test_a_resumed_run_ends_as_an_unbroken_one(fit, stackfit, signal_at, same_run, step, settings):
    unbroken = fit(*NOISY, *settings)
    signal_at(step)
    assert stackfit("train", "run.yaml", *NOISY, *settings, "--out", "broken", status=143).says(
        "stackfit resume broken"
    )
    assert not Path("broken/metrics.json").exists()
    shutil.move("broken", "moved")
    assert stackfit("resume", "moved").says(r"Resuming in epoch \d+, after \d+ of its|No epoch is left")
    same_run(unbroken.folder, Path("moved"))
    assert pl.read_csv("moved/history.csv").drop("seconds").equals(unbroken.history.drop("seconds"))


def test_ctrl_c_saves_and_exits_130(stackfit, run_file, signal_at):
    signal_at(3, signal.SIGINT)
    stackfit("train", run_file, "--out", "run", status=130)
    assert Path("run/last.ckpt").exists()


def test_a_run_without_a_checkpoint_starts_again(fit, stackfit, same_run):
    unbroken = fit(*NOISY)
    Path("early").mkdir()
    shutil.copy(unbroken.folder / "config.yaml", "early")
    stackfit("resume", "early")
    same_run(unbroken.folder, Path("early"))


def test_a_finished_run_can_be_extended(fit, stackfit, same_run):
    long, short = fit(*NOISY, "schedule=constant"), fit(*NOISY, "schedule=constant", "train.epochs=2")
    stackfit("resume", short.folder, "train.epochs=4")
    same_run(long.folder, short.folder)
    assert short.history["epoch"].to_list() == [1, 2, 3, 4]
    assert stackfit("resume", short.folder, "train.epochs=3", status=2).says("done 4 epochs already")


def test_resuming_a_finished_run_trains_nothing_and_restores_its_best_checkpoint(fit, stackfit):
    run = fit()
    before = run.metrics
    (run.folder / "best.ckpt").unlink()
    resumed = stackfit("resume", run.folder)
    assert resumed.says("No epoch is left")
    assert not resumed.says(r"epoch \d/")
    assert run.metrics == before
    assert run.stored("best")["epoch"] == before["best_epoch"]


def test_a_best_checkpoint_is_not_overwritten_when_the_last_is_gone(fit, stackfit):
    run = fit()
    (run.folder / "last.ckpt").unlink()
    assert stackfit("resume", run.folder, status=2).says("init_from")
    stackfit("evaluate", run.folder)


def test_changed_data_is_noticed_but_a_file_saved_anew_is_not(fit, stackfit, put, sample):
    run = fit()
    put("train.csv", sample().write_csv(separator=";"))
    stackfit("resume", run.folder, "train.epochs=3")
    put("train.csv", sample().with_columns(pl.col("x") + 1e-3))
    assert stackfit("resume", run.folder, "train.epochs=4", status=2).says("the data has changed")
    put("elsewhere.csv", sample())
    stackfit("resume", run.folder, "train.epochs=4", "data.train=elsewhere.csv")


def test_only_some_settings_can_change(fit, stackfit):
    assert stackfit("resume", fit().folder, "optimizer.lr=1", status=2).says("cannot be changed here")


def test_a_folder_is_never_overwritten_or_shared(fit, stackfit):
    run = fit()
    assert stackfit("train", "run.yaml", "--out", run.folder, status=2).says("already holds a run")
    with folders.working_in(run.folder):
        assert stackfit("resume", run.folder, status=2).says("another process")


def test_runs_in_the_same_second_get_their_own_folders(put, monkeypatch):
    class Frozen(datetime):
        @classmethod
        def now(cls, tz=None):
            return cls(2030, 1, 1)

    monkeypatch.setattr(folders, "datetime", Frozen)
    assert len({folders.make_fresh_folder("run") for _ in range(4)}) == 4


def test_a_full_disk_is_explained_and_the_earlier_checkpoint_survives(fit, stackfit, monkeypatch):
    run = fit()
    before, fsync = (run.folder / "last.ckpt").read_bytes(), atomic.os.fsync

    def full_for_checkpoints(descriptor):
        if any(run.folder.glob(".last.ckpt.*")):
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(atomic.os, "fsync", full_for_checkpoints)
    assert stackfit("resume", run.folder, "train.epochs=3", status=1).says(
        "cannot write .*last.ckpt: No space left"
    )
    assert (run.folder / "last.ckpt").read_bytes() == before
    assert not list(run.folder.glob(".*.ckpt.*"))


def test_a_folder_that_cannot_be_made_is_explained(stackfit, run_file):
    assert stackfit("train", run_file, "--out", "train.csv/run", status=2).says("cannot write in")


def test_divergence_names_the_layer_and_keeps_the_best_checkpoint(stackfit, run_file, monkeypatch):
    monkeypatch.setattr(
        "trainer.config.optimization.ConstantSchedule.factor", lambda self, at: 1e30 if at.improved else 1
    )
    layers = "network.layers=[{type:dense,name:hidden,units:8},{type:square,name:blows_up},head]"
    outcome = stackfit("train", run_file, layers, "schedule=constant", "--out", "run", status=1)
    assert outcome.says(
        r"epoch 2: blows_up \(activation\) gave a value that is not finite; best.ckpt keeps epoch 1"
    )
    stackfit("evaluate", "run")


def test_without_validation_rows_the_last_epoch_is_kept(fit, stackfit):
    run = fit("data.validation=0", "train.epochs=3")
    assert run.metrics["best_epoch"] == 3
    assert "validation" not in run.metrics
    assert stackfit("evaluate", run.folder, status=2).says("--data")


def test_more_epochs_are_remembered_by_a_run_that_dies_before_its_next_save(fit, stackfit, monkeypatch):
    run = fit()
    with monkeypatch.context() as patch:
        patch.setattr(Run, "complete", lambda *arguments, **named: None)
        stackfit("resume", run.folder, "train.epochs=4")
    stackfit("resume", run.folder)
    assert run.history["epoch"].to_list() == [1, 2, 3, 4]
