import shutil
from pathlib import Path

import pytest
import torch
from jsonschema import Draft7Validator

EXAMPLE = Path(__file__).parents[3] / "examples/plugin"


pytestmark = pytest.mark.usefixtures("forget_plugins")


@pytest.fixture
def example(tmp_path):
    return shutil.copytree(EXAMPLE, tmp_path / "example")


@pytest.fixture
def model(stackfit, example, forget_plugins):
    stackfit("train", example / "run.yaml", "train.epochs=3", "--out", "run")
    forget_plugins()
    return Path("run/best.ckpt")


def test_the_example_learns_and_is_scored_with_its_plugin(stackfit, example, model):
    scores = stackfit("evaluate", model, "--plugin", example / "swish.py", "--json").json
    assert scores["digit"]["accuracy"] > 0.8
    assert (torch.load(model)["weights"]["swish"]["slope"] != 1.5).any()


def test_a_checkpoint_never_runs_a_file_that_it_names(stackfit, put, model):
    named = put("named.py", "open('ran', 'w').close()").absolute()
    stored = torch.load(model)
    assert stored["config"]["plugins"] == []
    stored["config"]["plugins"] = [str(named)]
    torch.save(stored, model)

    for command in (["evaluate", model], ["draw", model, "--out", "graph.dot"]):
        assert stackfit(*command, status=2).says("(?s)unknown layer type `swish`.*--plugin FILE")
    assert not Path("ran").exists()


def test_the_example_passes_verify(stackfit, example):
    assert stackfit("verify", example / "run.yaml").says(r"swish +tuned +ok")


def test_the_manual_and_the_schema_know_a_plugin(stackfit, example):
    assert stackfit("layers", "swish", "--plugin", example / "swish.py").says(r"start \(1.0\)\s+The slopes")
    validator = Draft7Validator(stackfit("schema", "--plugin", example / "swish.py").json)
    assert validator.is_valid({"network": {"layers": ["swish", {"type": "swish", "start": 2}]}})
    assert not validator.is_valid({"network": {"layers": [{"type": "swish", "units": 2}]}})


def test_an_installed_package_supplies_its_layers(stackfit, put, monkeypatch):
    put("site/stackfit_plugin_installed.py", (EXAMPLE / "swish.py").read_text())
    put("site/swish-1.dist-info/METADATA", "Name: swish\nVersion: 1\n")
    put("site/swish-1.dist-info/entry_points.txt", "[stackfit.layers]\nswish = stackfit_plugin_installed\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    described = stackfit("check", "network.layers=[swish,head]", "--json").json
    assert "swish" in [layer["type"] for layer in described["layers"]]


def test_an_installed_package_that_fails_is_named(stackfit, put, monkeypatch):
    put("site/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    put("site/broken-1.dist-info/entry_points.txt", "[stackfit.layers]\nbroken = no_such_module\n")
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert stackfit("layers", status=2).says("the installed plug-in `broken` failed to load")


def test_a_file_that_fails_is_named_with_its_line(stackfit, put):
    outcome = stackfit("layers", "--plugin", put("bad.py", "import math\nmath.nope\n"), status=2)
    assert outcome.says("bad.py:2: the plug-in failed to load: AttributeError")
