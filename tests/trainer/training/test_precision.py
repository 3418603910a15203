"""`train.precision: auto`, with the processor's flags faked."""

import json
from pathlib import Path

import pytest
import torch

import stackfit as api
from tests import published
from tests.small_jobs import SMALL_JOBS

CONVOLUTIONS = ("data=digit_images", "data.limit=96", "network=cnn", "train.epochs=2", "train.batch_size=32")


@pytest.fixture
def processor(monkeypatch):
    monkeypatch.setattr("trainer.training.precision.LEAST_MULTIPLICATIONS", 1)
    return lambda **flags: monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)


def precision_of(folder):
    stored = api.load(folder).config.train.precision
    assert f"precision: {stored}" in Path(folder, "config.yaml").read_text().replace("'", "")
    return stored


@pytest.mark.parametrize(
    ("flags", "settings", "expected"),
    [
        ({"avx512_bf16": True}, (), "bf16"),
        ({"amx_bf16": True, "avx512_bf16": False}, (), "bf16"),
        ({"avx512_f": True, "avx512_bf16": False}, (), "32"),
        ({"avx512_bf16": True}, ("network.layers=[flatten,head]",), "32"),
        ({"avx512_bf16": True}, ("train.precision=32",), "32"),
    ],
)
def test_the_flags_and_the_layers_decide(stackfit, processor, flags, settings, expected):
    processor(**flags)
    trained = stackfit("train", *CONVOLUTIONS, "train.accelerator=cpu", *settings, "--out", "run")
    assert precision_of("run") == expected
    assert bool(trained.says("in bfloat16")) == (expected == "bf16")


def test_a_run_resumes_at_its_own_precision_on_another_processor(stackfit, processor, signal_at, same_run):
    processor(avx512_bf16=True)
    stackfit("train", *CONVOLUTIONS, "--out", "whole")
    signal_at(2)
    stackfit("train", *CONVOLUTIONS, "--out", "broken", status=143)
    processor()
    stackfit("resume", "broken")
    same_run(Path("whole"), Path("broken"))


def test_scores_of_a_frozen_encoder_stay_in_float32(stackfit, processor):
    model = published.text_model(Path("model").absolute())
    SMALL_JOBS["pretrained_pair"].table(60).write_csv("rows.csv")
    data = (
        "data.train=rows.csv",
        "data.target=y",
        "data.id=id",
        "data.ignore=reply",
        "train.accelerator=cpu",
    )
    settings = (*data, f"network.layers=[{{type:pretrained,model:{model}}},head]", "train.epochs=2")
    processor(avx512_bf16=True)
    stackfit("train", *settings, "--out", "run")
    assert precision_of("run") == "bf16"
    stored = json.loads(Path("run/metrics.json").read_text())["validation"]["y"]
    assert stackfit("evaluate", "run", "--json").json["y"]["loss"] == pytest.approx(stored["loss"], rel=1e-6)
