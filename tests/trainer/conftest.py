import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.composition import compose
from trainer.config.data import DataConfig
from trainer.dataset.loading import load_dataset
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


@pytest.fixture
def load(put):
    """Read and encode a `data` section, without validation rows unless it asks for them."""

    def read(train, target="label", **settings):
        section = {"train": train, "target": target, "validation": 0} | settings
        return load_dataset(DataConfig.parse(json.loads(json.dumps(section, default=str))))

    return read


@pytest.fixture
def refusal(load):
    def message(*arguments, **settings):
        with pytest.raises(InputError) as caught:
            load(*arguments, **settings)
        return str(caught.value)

    return message


@pytest.fixture
def learn(stackfit, put):
    """Train on a `data` section, and give the model."""
    numbers = count(1)

    def train(train, target="label", *overrides, layers=None, **settings):
        run = {
            "data": {"train": train, "target": target} | settings,
            "network": {"layers": layers},
            "train": {"epochs": 1, "accelerator": "cpu"},
        }
        folder = f"model{next(numbers)}"
        stackfit("train", put(f"{folder}.yaml", json.dumps(run, default=str)), *overrides, "--out", folder)
        return front_door.load(folder)

    return train


@pytest.fixture
def jsonl(put):
    return lambda name="rows.jsonl", **columns: put(name, pl.DataFrame(columns).write_ndjson())


@pytest.fixture
def npz(put):
    def write(name="arrays.npz", **arrays):
        np.savez_compressed(name, **arrays)
        return Path(name)

    return write


@pytest.fixture
def picture(put):
    """Save an image, by default of one colour."""

    def save(name, image="red", size=(6, 6), **options):
        path = put(name, b"")
        (image if isinstance(image, Image.Image) else Image.new("RGB", size, image)).save(path, **options)
        return path

    return save


@pytest.fixture
def folders(picture):
    """Class folders named after the colour of their images."""

    def write(root="images", colours=("blue", "lime", "red"), each=4):
        for colour in colours:
            for index in range(each):
                picture(f"{root}/{colour}/{index}.png", colour, (6 + index % 3, 6))
        return Path(root)

    return write
