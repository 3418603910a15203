import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from trainer.config.composition import compose
from trainer.job.preparation import prepare

RUN_FILE = """\
data:
  train: train.csv
  target: label
network:
  layers:
    - {type: dense, name: hidden, units: 8}
    - tanh
    - head
train: {epochs: 2, batch_size: 16, accelerator: cpu}
"""


def sample_table(rows=80, seed=0, targets=("label",)):
    """`label` (two classes), `grade` (three) and `price` all follow from `x` and `z`."""
    random = np.random.default_rng(seed)
    x, z = random.normal(5, 2, rows).round(4), random.normal(0, 1, rows).round(4)
    inputs = {"x": x, "z": z, "region": random.choice(["north", "south"], rows)}
    offered = {
        "label": np.where(x + z > 6, "yes", "no"),
        "grade": np.array(["a", "b", "c"])[np.digitize(x, [4, 6])],
        "price": (1000 + 50 * x - 30 * z).round(3),
    }
    return pl.DataFrame(inputs | {name: offered[name] for name in targets})


@dataclass
class Trained:
    folder: Path
    printed: str

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def history(self):
        return pl.read_csv(self.folder / "history.csv")

    def stored(self, which="best"):
        import torch

        return torch.load(self.folder / f"{which}.ckpt", weights_only=True)

    def weights(self, which="last"):
        return self.stored(which)["weights"]


@pytest.fixture
def sample():
    return sample_table


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Write text, bytes or a frame under the working folder, which starts empty."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.write_csv() if isinstance(content, pl.DataFrame) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def run_file(put):
    """`run.yaml`, with a small network, and its `train.csv`."""
    put("train.csv", sample_table())
    return put("run.yaml", RUN_FILE)


@pytest.fixture
def job(run_file):
    return lambda *overrides: prepare(compose(run_file, overrides))


@pytest.fixture
def fit(stackfit, run_file):
    """Train `run.yaml` into a folder of its own."""
    numbers = count(1)

    def train(*overrides):
        folder = Path(f"run{next(numbers)}").absolute()
        outcome = stackfit("train", run_file, *overrides, "--out", folder)
        return Trained(folder, outcome.out + outcome.err)

    return train
