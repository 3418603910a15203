"""Several processes on loopback."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from layers.errors import InputError
from trainer.config.run import TrainConfig
from trainer.training.ranks import Ranks
from trainer.training.saving import Saver

WITH_NORM = "network.layers=[{type:dense,units:8},batch_norm,relu,dropout,head]"


def test_two_processes_train_as_one_does_and_score_each_row_once(fit, put, sample):
    put("test.csv", sample(7, seed=5))
    settings = (
        "data.test=test.csv",
        "optimizer=sgd",
        "train.batch_size=7",
        "network.layers.head.loss.class_weights=balanced",
    )
    one, two = fit(*settings), fit(*settings, "train.devices=2")
    torch.testing.assert_close(two.weights(), one.weights(), rtol=1e-4, atol=1e-5)
    for split in ("validation", "test"):
        assert two.metrics[split]["label"] == pytest.approx(one.metrics[split]["label"], abs=1e-4)


def test_ranks_hold_equal_weights_stop_together_and_resume_exactly(fit, stackfit, put, signal_at, same_run):
    # A plug-in is the one way to run code in every rank. This one fails the run if they ever differ.
    plugin = put(
        "watch.py",
        "import torch\n"
        "from trainer.training.saving import Saver\n"
        "after_step = Saver.after_step\n"
        "def checked(self, trainer, module):\n"
        "    snapshots = module.distributed.gather(module.network.snapshot())\n"
        "    torch.testing.assert_close(*snapshots, rtol=0, atol=0)\n"
        "    after_step(self, trainer, module)\n"
        "Saver.after_step = checked\n",
    )
    settings, after_step = (WITH_NORM, "train.devices=2"), Saver.after_step
    try:
        unbroken = fit(*settings, "--plugin", plugin)
    finally:
        Saver.after_step = after_step
        for name in [name for name in sys.modules if name.startswith("stackfit_plugin_")]:
            del sys.modules[name]
    signal_at(7, signal.SIGTERM)
    stackfit("train", "run.yaml", *settings, "--out", "broken", status=143)
    stackfit("resume", "broken")
    same_run(unbroken.folder, Path("broken"))


@pytest.mark.slow
def test_two_torchrun_nodes_share_one_folder(fit):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    bin_folder = Path(sys.executable).parent
    nodes = [
        subprocess.Popen(
            [
                *(bin_folder / "torchrun", "--nnodes=2", f"--node-rank={rank}", "--master-addr=127.0.0.1"),
                *(f"--master-port={port}", "--no-python", bin_folder / "stackfit", "train", "run.yaml"),
                *("optimizer=sgd", "train.num_nodes=2"),
            ],
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    ]
    try:
        said = [node.communicate(timeout=180)[0] for node in nodes]
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0]
    assert ("in each of 2 processes" in said[0], said[1]) == (True, "")
    (metrics,) = Path("runs").glob("*/*/metrics.json")
    assert len(list(Path("runs").glob("*/*"))) == 1
    alone = fit("optimizer=sgd").metrics["validation"]["label"]
    assert json.loads(metrics.read_text())["validation"]["label"] == pytest.approx(alone, abs=1e-4)


def test_the_place_of_a_process_is_read_from_its_launcher(monkeypatch):
    train = TrainConfig(devices=2, num_nodes=2)
    with pytest.raises(InputError, match="nothing tells this node"):
        Ranks.detect(train)
    monkeypatch.setenv("SLURM_NTASKS", "2")  # a batch script that has not called srun
    assert Ranks.detect(TrainConfig(devices=2)) == Ranks(0, 2)
    for name, value in {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}.items():
        monkeypatch.setenv(name, value)
    assert Ranks.detect(train) == Ranks(3, 2, 2, "slurm")
    assert Ranks.detect(TrainConfig()) == Ranks()
    for name, value in {
        "TORCHELASTIC_RUN_ID": "x",
        "WORLD_SIZE": "6",
        "LOCAL_WORLD_SIZE": "3",
        "RANK": "4",
    }.items():
        monkeypatch.setenv(name, value)
    assert Ranks.detect(TrainConfig()) == Ranks(4, 3, 2, "torchrun")
    with pytest.raises(InputError, match="torchrun started 6"):
        Ranks.detect(train)


def test_batch_norm_needs_two_rows_on_each_device(stackfit, run_file):
    outcome = stackfit("check", run_file, WITH_NORM, "train.devices=2", "train.batch_size=3", status=2)
    assert outcome.says(r"batch_norm \(batch_norm\) cannot take statistics")
