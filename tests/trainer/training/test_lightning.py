"""The module and the data module, under a Trainer of the user's."""

import subprocess
import sys

import polars
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import (
    EarlyStopping,
    LearningRateMonitor,
    ModelCheckpoint,
    StochasticWeightAveraging,
)
from pytorch_lightning.loggers import CSVLogger

import stackfit as front_door
from layers import InputError, Mode, build
from stackfit import lightning

pytestmark = pytest.mark.filterwarnings("ignore:::pytorch_lightning")

NOISY = [
    "network.layers=[{type:dense,name:hidden,units:8},batch_norm,relu,{type:dropout,rate:0.3},head]",
    "train.epochs=3",
    "train.batch_size=8",
]


def plain_trainer(**settings):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    return pl.Trainer(**{"max_epochs": 3, "logger": False, **quiet, **settings})


def assert_same(one, other):
    torch.testing.assert_close(one, other, rtol=0, atol=0)


@pytest.mark.parametrize("more", [[], ["train.accumulate=2", "train.clip_norm=0.2", "train.ema=0.8"]])
def test_a_plain_trainer_reaches_the_command_lines_weights(fit, more):
    run = fit(*NOISY, *more)
    module, data = lightning("run.yaml", [*NOISY, *more])
    best = ModelCheckpoint("saved", monitor="validation/loss")
    callbacks = [EarlyStopping("validation/loss"), best, LearningRateMonitor("step")]
    trainer = plain_trainer(
        callbacks=callbacks, logger=CSVLogger("logs"), log_every_n_steps=1, profiler="simple"
    )
    trainer.fit(module, datamodule=data)

    assert_same(module.network.snapshot(), run.weights("last"))
    assert trainer.global_step == run.history["step"][-1]
    assert best.best_model_score.item() == pytest.approx(run.metrics["validation"]["label"]["loss"])
    logged = polars.read_csv("logs/lightning_logs/version_0/metrics.csv")
    assert logged["lr-AdamW"].drop_nulls()[-1] == pytest.approx(run.history["lr"][-1])
    assert logged["train/loss"].drop_nulls().to_list() == pytest.approx(run.history["train_loss"].to_list())

    reloaded = type(module).load_from_checkpoint(best.best_model_path)
    reloaded.save("model.ckpt")
    assert_same(torch.load("model.ckpt")["weights"], run.weights("best"))


def test_it_tests_and_predicts_as_its_saved_model_does(run_file, put, sample):
    put("test.csv", rows := sample(30, seed=1))
    module, data = lightning(run_file, ["data.test=test.csv", "train.ema=0.9"])
    with pytest.raises(InputError, match="has not been fitted"):
        module.save("model.ckpt")
    trainer = plain_trainer(limit_val_batches=0)
    trainer.fit(module, datamodule=data)
    with pytest.raises(InputError, match="something other than a checkpoint"):
        module.save("test.csv")
    module.save("model.ckpt")
    model = front_door.load("model.ckpt")
    (scores,) = trainer.test(module, datamodule=data, verbose=False)
    assert scores["test/label/auc"] == scores["test/auc"] == pytest.approx(model.evaluate()["label"]["auc"])
    assert polars.concat(trainer.predict(module, datamodule=data)).equals(model.predict(rows))
    assert "network.layers.hidden.weight" in module.state_dict()


def test_lightnings_own_checkpoint_resumes_within_an_epoch(run_file):
    whole, data = lightning(run_file, NOISY)
    plain_trainer(callbacks=[ModelCheckpoint("saved", "{step}", every_n_train_steps=13, save_top_k=-1)]).fit(
        whole, data
    )
    resumed, data = lightning(run_file, NOISY)
    plain_trainer().fit(resumed, data, ckpt_path="saved/step=13.ckpt")
    assert_same(resumed.state_dict(), whole.state_dict())


@pytest.mark.parametrize(
    "settings",
    [
        {"fast_dev_run": True},
        {"accumulate_grad_batches": 2, "gradient_clip_val": 0.5},
        {"precision": "bf16-mixed", "val_check_interval": 0.5},
        {"callbacks": [StochasticWeightAveraging(0.01, swa_epoch_start=2)]},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_it_trains_under_other_settings_of_the_trainer(run_file, settings):
    module, data = lightning(run_file)
    before, threads, random = module.network.snapshot(), torch.get_num_threads(), torch.get_rng_state()
    plain_trainer(**settings).fit(module, datamodule=data)
    assert not torch.equal(module.network.weights("hidden")["weight"], before["hidden"]["weight"])
    assert module.network.weights("numbers.scaled")["center"].max() > 4
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random)


@pytest.mark.slow
def test_two_processes_under_ddp_take_the_steps_of_one(fit, put):
    settings = ["optimizer=sgd", "train.batch_size=7", "train.precision=64"]
    script = f"""
import pytorch_lightning as pl, stackfit
module, data = stackfit.lightning("run.yaml", {settings})
pl.Trainer(max_epochs=2, accelerator="cpu", devices=2, strategy="ddp").fit(module, datamodule=data)
module.save("model.ckpt")
"""
    subprocess.run([sys.executable, put("script.py", script)], check=True, capture_output=True, timeout=300)
    torch.testing.assert_close(torch.load("model.ckpt")["weights"], fit(*settings).weights())


def test_train_and_eval_set_the_mode():
    net = build([{"type": "dropout", "name": "type", "rate": 0.5}], inputs={"x": (100,)})
    ones = {"x": torch.ones(1, 100)}
    assert not net.training
    assert net.train().environment.mode is Mode.TRAINING
    assert net.training
    assert net(ones)["type"].min() == 0
    assert net.eval()(ones)["type"].min() == 1
