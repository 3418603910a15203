"""Lightning's `LearningRateFinder` and `Tuner`."""

import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.tuner import Tuner

import stackfit as front_door
from trainer.config import yaml_text

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

FINDERS = """
import pytorch_lightning as pl, torch

RATES = []

class Later(pl.callbacks.LearningRateFinder):
    def on_fit_start(self, *_):
        pass
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 1:
            self.lr_find(trainer, module)

class Watched(torch.optim.SGD):
    def step(self, closure):
        RATES.append([group["lr"] for group in self.param_groups])
        return super().step(closure)

def fixed(params):
    return torch.optim.SGD(params, lr=0.1)
"""
FINDER = "callbacks.finder._target_=pytorch_lightning.callbacks.LearningRateFinder"
LATER = "callbacks.finder._target_=finders.Later"
IDLE = "callbacks.idle._target_=pytorch_lightning.Callback"
NOISY = [
    "network.layers=[{type:dense,name:hidden,units:8,lr_scale:0.5},batch_norm,{type:dropout,rate:0.3},head]"
]
NOISY += ["train.ema=0.8", "network.layers.head.threshold=f1"]
EXPONENTIAL = "schedule={_target_:torch.optim.lr_scheduler.ExponentialLR,gamma:0.5}"
ALLOWED = ("--allow", "finders", "--allow", "pytorch_lightning")


@pytest.fixture(autouse=True)
def finders(put):
    put("finders.py", FINDERS)


def read_rate(run):
    return run.stored()["config"]["optimizer"]["lr"]


def make_trainer():
    return pl.Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False)


@pytest.mark.parametrize(
    "more",
    [[], ["engine=native"], ["optimizer={_target_:torch.optim.RMSprop}", EXPONENTIAL]],
    ids=["plain", "native", "own optimizer and schedule"],
)
def test_a_run_with_a_finder_is_the_run_with_the_rate_that_it_found(fit, same_run, more):
    found = fit(*NOISY, *more, "train.log_every=1", FINDER)
    rate = read_rate(found)
    assert 1e-3 < rate < 1
    assert f"finder chose {rate:.3g}" in found.printed
    assert yaml_text.load_file(found.folder / "config.yaml").values["optimizer"]["lr"] == rate
    given = fit(*NOISY, *more, "train.log_every=1", IDLE, f"optimizer.lr={rate!r}")
    same_run(found.folder, given.folder)
    assert (found.folder / "steps.csv").read_text() == (given.folder / "steps.csv").read_text()
    assert {path.name for path in found.folder.iterdir()} == {path.name for path in given.folder.iterdir()}


@pytest.mark.parametrize("finder", [FINDER, LATER])
def test_a_search_that_diverges_and_sets_nothing_leaves_no_trace(fit, same_run, finder):
    wild = ("callbacks.finder.max_lr=1e38", "callbacks.finder.early_stop_threshold=null")
    run = fit(*NOISY, finder, *wild, "callbacks.finder.update_attr=false")
    assert "has set no rate" in run.printed
    same_run(run.folder, fit(*NOISY, IDLE).folder)


def test_the_search_takes_all_its_steps_and_heeds_each_layers_scale(fit):
    fit(*NOISY, FINDER, "callbacks.finder.num_training_steps=30", "optimizer={_target_:finders.Watched}")
    rates = sys.modules["finders"].RATES
    assert len(rates) == 30 + 10
    assert all(scaled == pytest.approx(plain / 2) for plain, scaled in rates)


def test_a_search_in_mid_run_changes_the_rate_from_there_on(fit):
    run = fit(LATER, "schedule=constant", "train.epochs=3", "optimizer.lr=0.00123")
    assert read_rate(run) != 0.00123
    assert run.history["lr"].to_list() == [0.00123, read_rate(run), read_rate(run)]
    assert run.history["step"].to_list() == [5, 10, 15]


@pytest.mark.parametrize(("finder", "step"), [(FINDER, 3), (FINDER, 5), (LATER, 3), (LATER, 5), (LATER, 7)])
def test_resuming_is_exact_and_searches_only_once(stackfit, run_file, signal_at, same_run, finder, step):
    run = ("train", run_file, *NOISY, finder, "callbacks.finder.num_training_steps=40")
    stackfit(*run, "--out", "whole")
    signal_at(step)
    stackfit(*run, "--out", "broken", status=143)
    stackfit("resume", "broken", *ALLOWED)
    same_run(Path("whole"), Path("broken"))
    assert Path("broken/train.log").read_text().count("finder chose") == 1


def test_the_tuner_finds_the_command_lines_rate_for_the_next_fit(fit):
    run = fit(*NOISY, FINDER)
    module, data = front_door.lightning("run.yaml", NOISY)
    trainer, threads, random = make_trainer(), torch.get_num_threads(), torch.get_rng_state()
    result = Tuner(trainer).lr_find(module, datamodule=data)
    assert module.lr == result.suggestion() == read_rate(run)
    assert (module.progress.step, module.progress.history, list(Path().glob(".lr_find*"))) == (0, [], [])
    assert (torch.get_num_threads(), torch.equal(torch.get_rng_state(), random)) == (threads, True)
    trainer.fit(module, datamodule=data)
    torch.testing.assert_close(module.network.snapshot(), run.weights(), rtol=0, atol=0)
    module.save("model.ckpt")
    assert front_door.load("model.ckpt").config.optimizer.lr == module.lr


def test_lightnings_own_checkpoint_resumes_with_the_rate_that_was_found(run_file):
    whole, data = front_door.lightning(run_file, [FINDER])
    saver = pl.callbacks.ModelCheckpoint("saved", "{step}", every_n_train_steps=7)
    pl.Trainer(max_epochs=2, accelerator="cpu", logger=False, callbacks=[saver]).fit(whole, data)
    resumed, data = front_door.lightning(run_file, [FINDER])
    make_trainer().fit(resumed, data, ckpt_path="saved/step=7.ckpt")
    assert resumed.lr == whole.lr
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ([FINDER, "optimizer={_target_:finders.fixed}"], "has no argument `lr`"),
        (
            [FINDER, "schedule={_target_:torch.optim.lr_scheduler.OneCycleLR,max_lr:0.1}"],
            "`max_lr` would override",
        ),
        ([LATER, EXPONENTIAL], "cannot take a new rate in mid-run"),
        (["callbacks.size._target_=pytorch_lightning.callbacks.BatchSizeFinder"], "set `train.batch_size`"),
    ],
)
def test_a_result_that_could_not_be_used_is_refused(stackfit, run_file, settings, said):
    assert stackfit("train", run_file, *settings, status=2).says(said)


def test_the_tuner_says_why_it_cannot_scale_the_batch(run_file):
    module, data = front_door.lightning(run_file)
    with pytest.raises(front_door.InputError, match="cannot search for the batch size"):
        Tuner(make_trainer()).scale_batch_size(module, datamodule=data)
