import json
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

import stackfit as front_door
from layers.errors import InputError
from trainer.config.data import DataConfig
from trainer.dataset.loading import load_dataset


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
