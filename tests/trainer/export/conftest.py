import json
from itertools import count
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml

import stackfit as front_door

NUMPY_TYPES = {"float": "float32", "double": "float64", "string": "object"}


class Exported:
    """A file that `stackfit export` wrote, used as a customer of ONNX Runtime would."""

    def __init__(self, path, outcome):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.path, self.outcome = path, outcome
        self.session = onnxruntime.InferenceSession(path, options)
        kinds = {each.name: each.type.removeprefix("tensor(")[:-1] for each in self.session.get_inputs()}
        self.types = {name: NUMPY_TYPES.get(kind, kind) for name, kind in kinds.items()}
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, feed):
        arrays = {name: np.array(feed[name], dtype) for name, dtype in self.types.items()}
        names = [each.name for each in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, arrays), strict=True))

    def assert_predicts(self, feed, predicted, target="label"):
        found, labels = self(feed), json.loads(self.metadata["labels"])[target]
        wanted = predicted.select(f"{target}_p_{label}" for label in labels).to_numpy()
        np.testing.assert_allclose(found[f"{target}.probabilities"], wanted, atol=1e-5, rtol=0)
        assert found[f"{target}.label"].tolist() == predicted[target].cast(str).to_list()


@pytest.fixture
def train(stackfit, put):
    """Train for one epoch into `run`, and give the model as `predict` uses it."""

    def run(data, *layers, **settings):
        config = {"data": {"target": "label"} | data, "train": {"epochs": 1, "accelerator": "cpu"} | settings}
        put("run.yaml", yaml.safe_dump(config | ({"network": {"layers": list(layers)}} if layers else {})))
        stackfit("train", "run.yaml", "--out", "run")
        return front_door.load("run")

    return run


@pytest.fixture
def export(stackfit, capsys):
    """Export `run`, and execute the lines of Python that the command prints."""
    numbers = count()

    def run(*arguments):
        path = Path(f"model{next(numbers)}.onnx")
        outcome = stackfit("export", "run", "--out", path, *arguments)
        exec(outcome.out.partition("onnxruntime and numpy:\n")[2], {})
        exported = Exported(path, outcome)
        printed = capsys.readouterr().out
        assert all(repr(each.name) in printed for each in exported.session.get_outputs())
        return exported

    return run
