"""Callbacks that freeze and thaw weights."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import pytorch_lightning
import torch
from pytorch_lightning.callbacks import ModelCheckpoint

import stackfit as front_door
from tests import published

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

THAWS = """
import pytorch_lightning as pl, torch
from torch import nn

RATES = []

class Rates(pl.Callback):
    def on_before_optimizer_step(self, trainer, module, optimizer):
        RATES.append([group["lr"] for group in optimizer.param_groups])

class Fine(pl.callbacks.BaseFinetuning):
    def __init__(self, train_bn=True):
        super().__init__()
        self.train_bn = train_bn
    def freeze_before_training(self, module):
        self.freeze(module.network.layers.hidden, self.train_bn)
    def finetune_function(self, module, epoch, optimizer):
        if epoch == 1:
            self.unfreeze_and_add_param_group(module.network.layers.hidden, optimizer, train_bn=self.train_bn)

class Thaw(pl.Callback):
    def __init__(self, start=5, end=None):
        self.changes = {start: True, end: False}
    def on_train_batch_start(self, trainer, module, *_):
        if trainer.global_step in self.changes:
            module.network.layers.hidden.requires_grad_(self.changes[trainer.global_step])

class Guest(pl.Callback):
    def on_fit_start(self, trainer, module):
        trainer.optimizers[0].add_param_group({"params": [nn.Parameter(torch.ones(1))]})

class Normed(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyLinear(4), nn.BatchNorm1d(4))
"""
FINE, THAW, RATES = (f"callbacks.{name.lower()}._target_=thaws.{name}" for name in ("Fine", "Thaw", "Rates"))
BACKBONE = (
    "callbacks.b={_target_:pytorch_lightning.callbacks.BackboneFinetuning,unfreeze_backbone_at_epoch:1}"
)
FROZEN, KEPT = "network.layers.hidden.frozen=true", ("train.epochs=3", "train.keep_epochs=true")
ALLOWED = ("--allow", "thaws", "--allow", "torch.optim", "--allow", "pytorch_lightning")
ONE_CYCLE = "schedule={_target_:torch.optim.lr_scheduler.OneCycleLR,max_lr:0.01}"


@pytest.fixture(autouse=True)
def thaws(put):
    put("thaws.py", THAWS)


@pytest.fixture
def pretrained(run_file, put, tmp_path):
    """The settings of a run whose layer `hidden` is a frozen text model, with five steps in an epoch."""
    texts = [f"{word} film {row}" for row in range(40) for word in ("good", "bad")]
    put("train.csv", pl.DataFrame({"text": texts, "label": ["x", "y"] * 40}))
    encoder = f"{{type:pretrained,name:hidden,model:{published.text_model(tmp_path / 'model')},lr_scale:1}}"
    return "data.types={text:text}", f"network.layers=[{encoder},head]"


def list_changes(run, tensor="weight"):
    """Whether a tensor of `hidden` changed in each epoch after the first."""
    kept = [run.weights(f"epoch_{number}")["hidden"][tensor] for number in range(1, len(run.history) + 1)]
    return [not torch.equal(*kept[index : index + 2]) for index in range(len(kept) - 1)]


def take_rates():
    rates = sys.modules["thaws"].RATES
    taken, rates[:] = list(rates), []
    return taken


@pytest.mark.parametrize("schedule", ["schedule=cosine", ONE_CYCLE])
def test_base_finetuning_adds_a_group_that_follows_the_schedule(fit, schedule):
    run, frozen = fit(FINE, RATES, *KEPT, schedule), fit(FROZEN, *KEPT, schedule)
    torch.testing.assert_close(run.weights("epoch_1"), frozen.weights("epoch_1"))
    assert list_changes(run) == [True, True]
    rates = take_rates()
    assert list(map(len, rates)) == [1] * 5 + [2] * 10
    assert [added / first for first, added in rates[5:]] == pytest.approx([0.1] * 10)


@pytest.mark.parametrize("engine", ["engine=tuned", "engine=native"])
def test_a_layer_thawed_at_once_trains_as_if_it_had_never_been_frozen(fit, engine):
    layers = "[{type:block,name:hidden,lr_scale:0.5,layers:[{type:dense,units:8},layer_norm]},tanh,head]"
    run = (f"network.layers={layers}", "optimizer.no_decay=true", "optimizer.weight_decay=1", engine)
    run += ("train.clip_norm=0.1", "train.ema=0.5", "train.accumulate=2")
    thawed, plain = fit(*run, FROZEN, THAW, "callbacks.thaw.start=0"), fit(*run)
    torch.testing.assert_close(thawed.weights("best"), plain.weights("best"))


def test_a_frozen_layer_learns_only_while_it_is_thawed(fit):
    assert list_changes(fit(FROZEN, THAW, "callbacks.thaw.end=10", *KEPT)) == [True, False]


def test_a_frozen_batch_norm_learns_its_scale_and_keeps_its_statistics(fit):
    run = fit(
        "network.layers=[{type:dense,units:4},{type:batch_norm,name:hidden,frozen:true},head]", THAW, *KEPT
    )
    learnt = {name for name in run.weights()["hidden"] if any(list_changes(run, name))}
    assert learnt == {"weight", "bias"}


@pytest.mark.parametrize("train_bn", [True, False])
def test_base_finetuning_may_leave_batch_norms_out(fit, train_bn):
    layer = "network.layers.hidden={type:module,name:hidden,_target_:thaws.Normed}"
    run = fit(layer, FINE, f"callbacks.fine.train_bn={train_bn}", *KEPT)
    assert list_changes(run, "0.weight") == [True, True]
    assert list_changes(run, "1.weight") == [train_bn, train_bn]


def test_a_thawed_pretrained_layer_no_longer_uses_its_stored_outputs(fit, pretrained):
    run = fit(*pretrained, THAW, "callbacks.thaw.end=10", *KEPT, "data.test=train.csv")
    assert "Running `hidden` once" in run.printed
    assert list_changes(run, next(iter(run.weights()["hidden"]))) == [True, False]
    model = front_door.load(run.folder)
    assert run.metrics["best_epoch"] > 1
    assert model.evaluate()["label"]["loss"] == pytest.approx(run.metrics["test"]["label"]["loss"], rel=1e-4)


def test_thawing_does_not_reach_back_into_an_earlier_best_epoch(fit, stackfit, put, pretrained):
    put("opposite.csv", pl.read_csv("train.csv").with_columns(pl.col("label").reverse()))
    run = fit(
        *pretrained, THAW, *KEPT, "data.validation=opposite.csv", "data.test=train.csv", "optimizer.lr=0.02"
    )
    assert run.metrics["best_epoch"] == 1
    torch.testing.assert_close(run.weights("best"), run.weights("epoch_1"), rtol=0, atol=0)
    scores = run.metrics["test"]["label"]
    stackfit("resume", run.folder, *ALLOWED)  # it only scores again
    assert run.metrics["test"]["label"] == pytest.approx(scores)


def test_backbone_finetuning_finds_the_pretrained_layer_and_sets_its_rate(fit, pretrained):
    run = fit(*pretrained, BACKBONE, RATES, *KEPT, "schedule=constant")
    assert list_changes(run, next(iter(run.weights()["hidden"]))) == [True, True]
    assert [added for _, added in take_rates()[5:]] == pytest.approx([0.0003] * 5 + [0.0006] * 5)


def test_backbone_finetuning_otherwise_needs_a_name(stackfit, run_file):
    assert stackfit("train", run_file, BACKBONE, status=2).says("give a layer or a block `name: backbone`")


def check_resuming(stackfit, signal_at, same_run, settings, steps):
    run = ("train", "run.yaml", "train.epochs=3", *settings)
    stackfit(*run, "--out", "whole")
    for step in steps:
        signal_at(step)
        stackfit(
            *(("resume", "broken", *ALLOWED) if Path("broken").exists() else (*run, "--out", "broken")),
            status=143,
        )
    stackfit("resume", "broken", *ALLOWED)
    same_run(Path("whole"), Path("broken"))


@pytest.mark.parametrize(
    "settings",
    [
        [FINE, "train.ema=0.8"],
        [FINE, ONE_CYCLE],
        [FROZEN, THAW, "callbacks.thaw.end=9", "train.ema=0.8", "engine=native"],
        [BACKBONE, "network.layers.hidden.name=backbone"],
        ["callbacks.guest._target_=thaws.Guest"],
    ],
    ids=["BaseFinetuning", "own schedule", "frozen again", "BackboneFinetuning", "a callback's weight"],
)
def test_resuming_is_exact(stackfit, run_file, signal_at, same_run, settings):
    check_resuming(stackfit, signal_at, same_run, settings, steps=[3, 5, 7, 10, 12])


def test_resuming_a_thawed_pretrained_layer_is_exact(stackfit, signal_at, same_run, pretrained):
    check_resuming(stackfit, signal_at, same_run, [*pretrained, THAW, "callbacks.thaw.end=9"], steps=[7, 12])


@pytest.mark.parametrize("settings", [[FINE], [FROZEN, THAW]])
def test_a_trainer_of_the_users_thaws_and_resumes_alike(fit, settings):
    def train(**resuming):
        module, data = front_door.lightning("run.yaml", settings)
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=7, save_top_k=-1)
        trainer = pytorch_lightning.Trainer(max_epochs=3, accelerator="cpu", logger=False, callbacks=[saver])
        trainer.fit(module, data, **resuming)
        return module.network.snapshot()

    weights = fit(*settings, "train.epochs=3").weights()
    torch.testing.assert_close([train(), train(ckpt_path="saved/step=7.ckpt")], [weights] * 2, rtol=0, atol=0)


@pytest.mark.slow
def test_two_processes_share_the_gradients_of_a_thawed_layer(fit):
    settings = [FROZEN, THAW, "optimizer=sgd", "train.precision=64"]
    command = [
        sys.executable,
        "-m",
        "stackfit",
        "train",
        "run.yaml",
        *settings,
        "train.devices=2",
        "--out",
        "two",
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    torch.testing.assert_close(torch.load("two/last.ckpt")["weights"], fit(*settings).weights())
