import subprocess
import sys
from pathlib import Path

import pytest

from layers.base import KINDS
from layers.kinds.quantize.spec import FakeQuantize

PLUGIN = Path(__file__).parents[3] / "examples/plugin/swish.py"

SCRIPT = """
import sys
from trainer.cli.main import main

statuses = [main(line.split()) for line in sys.argv[1:]]
had_torch = "torch" in sys.modules
statuses.append(main("export run --out m.onnx --int8".split()))
print(statuses, had_torch, "pytorch_lightning" in sys.modules)
"""


@pytest.mark.slow
def test_mistakes_come_before_torch_and_lightning_never_loads(put, sample, train):
    put("train.csv", sample())
    train({"train": "train.csv"}, "head")
    Path("link.onnx").symlink_to("train.csv")
    mistakes = {
        "export absent --out m.onnx": "there is no checkpoint absent",
        "export train.csv --out m.onnx": "not a checkpoint",
        "export run --out run/best.ckpt": "run/best.ckpt is one of the inputs",
        "export run --out link.onnx": "link.onnx is one of the inputs",
        "export run --out run/last.ckpt": "is the last.ckpt of the run",
        "export run --out m.pb": "does not end in .onnx",
        "export run --out run": "run is a folder",
        "export run --out m.onnx --data absent.csv": "no file or folder absent.csv",
    }
    done = subprocess.run([sys.executable, "-P", "-c", SCRIPT, *mistakes], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == f"{[*[2] * len(mistakes), 0]} False False"
    assert [text for text in mistakes.values() if text not in done.stderr] == []
    assert len(done.stderr.splitlines()) == 2 * len(mistakes)  # the libraries add nothing


def test_data_that_does_not_suit_the_model_is_named(stackfit, put, sample, train):
    put("train.csv", sample())
    train({"train": "train.csv"}, "head")
    for rows, problem in ((sample().drop("z"), "`z`"), (sample(0), "no (data )?rows")):
        assert stackfit("export", "run", "--out", "m.onnx", "--data", put("new.csv", rows), status=2).says(
            problem
        )


@pytest.fixture
def swish(stackfit, put, sample, train, forget_plugins):
    """The example plug-in's kind, with a model that uses it in `run`."""
    stackfit("layers", "--plugin", put("swish.py", PLUGIN.read_text()))
    put("train.csv", sample())
    train({"train": "train.csv"}, {"type": "dense", "units": 4}, "swish", "head")
    return KINDS["swish"]


def test_a_plugin_is_exported_only_with_a_right_to_onnx(stackfit, export, swish, monkeypatch):
    path = export().path
    earlier = path.read_bytes()
    monkeypatch.setattr(swish, "to_onnx", lambda self, graph, x, slope: graph.node("Relu", x))
    assert stackfit("export", "run", "--out", path, status=1).says("differs from `predict` by")
    monkeypatch.delattr(swish, "to_onnx")
    assert stackfit("export", "run", "--out", path, status=2).says(
        "(?s)`swish` cannot.*`Swish` a method `to_onnx"
    )
    assert path.read_bytes() == earlier


def test_a_network_that_rounds_may_be_off_by_a_level_but_not_by_more(
    stackfit, put, sample, train, export, monkeypatch
):
    put("train.csv", sample())
    train({"train": "train.csv"}, "fake_quantize", "head")
    monkeypatch.setattr(FakeQuantize, "to_onnx", lambda self, graph, x, **_: x)
    assert export().outcome.says("note: the network rounds")
    monkeypatch.setattr(FakeQuantize, "to_onnx", lambda self, graph, x, **_: graph.node("Neg", x))
    assert stackfit("export", "run", "--out", "m.onnx", status=1).says("no file was written")
