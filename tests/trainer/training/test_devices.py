"""The paths for a GPU, on a pretend one, and for other launchers."""

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image

from layers.errors import InputError
from tests.pretend_device import GPU, pretending
from trainer.config.run import TrainConfig
from trainer.inference.hardware import _choose_device
from trainer.training.lightning import _Cluster
from trainer.training.ranks import Ranks

ROWS = 24
TABLE = "data.train=rows.csv"
KINDS = {
    "numbers and categories": [
        TABLE,
        "data.target=[label,y]",
        "data.ignore=[note,image,mask,unit,step]",
        "data.weight=w",
    ],
    "text": [TABLE, "data.target=label", "data.ignore=[image,mask,unit,step]", "data.types={note:text}"],
    "images and masks": [
        TABLE,
        "data.target=mask",
        "data.ignore=[note,label,unit,step]",
        "data.augment={crop:0.5,erase:0.5}",
    ],
    "series": [TABLE, "data.target=y", "data.ignore=[note,image,mask]", "data.sequence={id:unit,order:step}"],
    "windows": [
        *(
            TABLE,
            "data.target=y",
            "data.ignore=[note,image,mask,unit]",
            "data.forecast={time:step,horizon:2}",
        ),
        *("network.layers.head.loss=quantile", "train.batch_size=1000"),
    ],
    "arrays": ["data.train=arrays.npz", "data.reconstruct=true", "data.ignore=label"],
    "audio": ["data.train=arrays.npz", "data.target=label", "data.types={x:audio}", "data.audio.rate=1000"],
}


@pytest.fixture
def gpu(monkeypatch):
    with pretending(monkeypatch) as device:
        yield device


@pytest.fixture
def files(put):
    random, row = np.random.default_rng(0), np.arange(ROWS)
    Image.fromarray(np.eye(8, dtype=np.uint8)).save("picture.png")
    columns = {
        "x": random.normal(size=ROWS),
        "y": random.normal(size=ROWS),
        "label": ["a", "b"] * (ROWS // 2),
    }
    columns |= {
        "note": ["all is well", "late"] * (ROWS // 2),
        "region": ["n", "s", "s"] * (ROWS // 3),
        "w": 1 + row % 2,
    }
    put(
        "rows.csv",
        pl.DataFrame(
            columns | {"image": "picture.png", "mask": "picture.png", "unit": row // 3, "step": row}
        ),
    )
    np.savez("arrays.npz", x=random.uniform(-1, 1, (ROWS, 200)), label=row % 2)


def test_the_pretend_device_refuses_mixed_devices(gpu):
    with pytest.raises(AssertionError, match="mixed devices"):
        torch.ones(2, device=GPU) * 2 + torch.ones(2)


@pytest.mark.parametrize("kind", KINDS)
def test_each_input_kind_trains_resumes_and_predicts(files, gpu, stackfit, kind):
    assert stackfit("train", *KINDS[kind], "train.epochs=1", "--out", "run").says("Training on cuda:0")
    stackfit("resume", "run", "train.epochs=2")
    source = KINDS[kind][0].removeprefix("data.train=")
    assert stackfit("predict", "run", source, "--out", "out.jsonl").says(r"Wrote \d+ predictions")


def test_augmentations_and_balanced_draws_stay_on_the_device(files, gpu, stackfit):
    own = "[{_target_:torch.neg,input:image},{_target_:torch.abs,input:[region,note,x]}]"
    augment = f"data.augment={{rotate:10,colour:0.2,own:{own}}}"
    data = ("data.train=rows.csv", "data.target=label", "data.ignore=mask", "data.types={note:text}")
    stackfit("train", *data, augment, "train.balance=true", "train.epochs=1")


def test_steps_do_not_wait_for_the_device_and_end_as_on_the_host(fit, gpu):
    settings = [
        "network.layers=[{type:dense,units:4},batch_norm,head]",
        "train.clip_norm=0.5",
        "train.epochs=1",
    ]
    waits, host = [], fit(*settings, "train.batch_size=2")
    for batch_size in (18, 2):
        before, run = gpu.waits, fit(*settings, f"train.batch_size={batch_size}", "train.accelerator=cuda")
        waits.append(gpu.waits - before)
    assert waits[1] - waits[0] <= 2, "32 more steps"
    assert run.history["train_loss"][0] == pytest.approx(host.history["train_loss"][0], rel=1e-4)


def test_divergence_is_found_before_it_reaches_the_weights(run_file, gpu, stackfit):
    settings = ["network.layers=[{type:dense,name:wide,units:4},square,square,head]", "optimizer.lr=1e12"]
    assert stackfit("train", run_file, *settings, "train.accelerator=cuda", status=1).says("diverged.*square")


def test_a_gpu_that_is_too_old_is_passed_over_unless_it_was_asked_for(monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", refuse)
    assert _choose_device(TrainConfig(), 0).type == "cpu"
    assert "the CPU is used" in caplog.text
    with pytest.raises(InputError, match="no kernel image"):
        _choose_device(TrainConfig(accelerator="cuda"), 0)


def test_srun_needs_no_count_of_tasks_for_each_node(monkeypatch):
    for name in ("MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    slurm = {
        "NTASKS": "2",
        "STEP_NUM_TASKS": "2",
        "PROCID": "1",
        "JOB_ID": "123456",
        "NODELIST": "node[07-08]",
    }
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    cluster = _Cluster(Ranks.detect(TrainConfig(devices=2)), None)
    assert (cluster.main_address, cluster.main_port, cluster.local_rank()) == ("node07", 18456, 1)
    with pytest.raises(InputError, match="srun started 2 tasks"):
        Ranks.detect(TrainConfig(devices=3))
